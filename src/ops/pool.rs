//! Max and average pooling over one to three axes.

use crate::kernel::geometry::Geometry;
use crate::kernel::pool;
use crate::shape::WindowSizes;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{Array, Axes, Backward, Call, Keeps, Op, RawTensor, threads, with_float};
use crate::{DType, DynTensor, Element, Float, Result};

/// The touches for one output pixel: each tap takes at least a vector, and the window a few more.
fn pixel_cost(geometry: &Geometry, channels: usize) -> usize {
    geometry.taps().saturating_mul(channels.max(8)).saturating_add(64)
}

#[derive(Debug)]
pub(crate) struct MaxPool(pub Geometry);

/// Moves numbers between the pooled pixels and their winners. Inputs: the numbers, the winners.
#[derive(Debug)]
struct Route {
    geometry: Geometry,
    to_winners: bool,
}

fn max_pool<E: Real + Element>(
    geometry: &Geometry,
    x: &Array,
    out: &mut Array,
    winners: Option<&mut Array>,
) {
    let (channels, lines) = (x.sizes()[1], geometry.lines(x.sizes()[0]));
    let cost = (lines * geometry.output[2]).saturating_mul(pixel_cost(geometry, channels));
    let (share, line) = (threads::share(lines, cost), geometry.output[2] * channels);
    let mut winners = winners.map(|winners| winners.dense_mut().chunks_mut(share * line));
    let tasks = out.dense_mut::<E>().chunks_mut(share * line).enumerate();
    let tasks =
        tasks.map(|(index, out)| (index * share, out, winners.as_mut().and_then(Iterator::next)));
    threads::for_each(tasks, cost, |(first, out, winners)| {
        let (lines, x) = (first..first + out.len() / line, x.dense());
        match winners {
            Some(winners) => {
                pool::max_and_winners(level(), geometry, lines, channels, x, out, winners)
            }
            None => pool::max(level(), geometry, lines, channels, x, out),
        }
    });
}

impl Op for MaxPool {
    fn name(&self) -> &'static str {
        "max_pool"
    }

    fn forward(&self, Call { inputs, extra }: Call<'_>) -> Result<Array> {
        let x = inputs[0].channels_last()?;
        let mut out = x.images_like(x.sizes()[1], self.0.output)?;
        let winners = match extra {
            Some(extra) => Some(extra.insert(Array::unwritten(
                DType::I32,
                out.sizes(),
                &Axes::channels_last(out.sizes().len()),
            )?)),
            None => None,
        };
        with_float!(x.dtype(), |E| max_pool::<E>(&self.0, &x, &mut out, winners));
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            RawTensor::apply(Route { geometry: self.0, to_winners: true }, [g, pass.extra()])
        })
    }
}

impl Op for Route {
    fn name(&self) -> &'static str {
        "max_pool's gradient"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (from, winners, geometry) =
            (inputs[0].channels_last()?, inputs[1].dense(), &self.geometry);
        let channels = from.sizes()[1];
        let (full, pooled) =
            (geometry.input_pixels() * channels, geometry.output_pixels() * channels);
        let (spatial, len) =
            if self.to_winners { (geometry.input, full) } else { (geometry.output, pooled) };
        let mut out = from.images_like(channels, spatial)?;
        with_float!(from.dtype(), |E| threads::for_each_item(
            out.dense_mut::<E>(),
            len,
            full + 4 * pooled,
            |image, out| {
                let winners = &winners[image * pooled..][..pooled];
                if self.to_winners {
                    out.fill(0.0);
                    pool::add_to_winners(channels, winners, &from.dense()[image * pooled..], out);
                } else {
                    pool::read_winners(channels, winners, &from.dense()[image * full..], out);
                }
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            RawTensor::apply(Self { to_winners: !self.to_winners, ..*self }, [g, pass.input(1)])
        })
    }
}

/// Averages each window or, `reversed`, shares each number out over its window.
#[derive(Debug)]
pub(crate) struct AvgPool {
    pub geometry: Geometry,
    pub reversed: bool,
}

impl Op for AvgPool {
    fn name(&self) -> &'static str {
        "avg_pool"
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (from, geometry) = (inputs[0].channels_last()?, &self.geometry);
        let channels = from.sizes()[1];
        let mut out = from
            .images_like(channels, if self.reversed { geometry.input } else { geometry.output })?;
        let cost = |pixels: usize| pixels.saturating_mul(pixel_cost(geometry, channels));
        with_float!(from.dtype(), |E| if self.reversed {
            let (full, pooled) =
                (geometry.input_pixels() * channels, geometry.output_pixels() * channels);
            threads::for_each_item(
                out.dense_mut::<E>(),
                full,
                cost(geometry.output_pixels()),
                |image, out| {
                    out.fill(0.0);
                    pool::add_shares(
                        level(),
                        geometry,
                        channels,
                        &from.dense()[image * pooled..][..pooled],
                        out,
                    );
                },
            );
        } else {
            threads::for_each_chunk(
                out.dense_mut::<E>(),
                geometry.output[2] * channels,
                cost(geometry.output[2]),
                |lines, out| {
                    pool::average(level(), geometry, lines, channels, from.dense(), out);
                },
            );
        });
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |_| RawTensor::apply(Self { reversed: !self.reversed, ..*self }, [g]))
    }
}

impl RawTensor {
    fn pool<P: Op>(
        self,
        op: &'static str,
        windows: &[WindowSizes],
        pool: impl FnOnce(Geometry) -> P,
    ) -> Result<Self> {
        self.with_windows(op, windows, |x, geometry| {
            if let Some(WindowSizes { kernel, padding, .. }) =
                windows.iter().find(|window| window.padding > window.kernel / 2)
            {
                return x.refuse(
                    op,
                    format!("a padding of {padding} is more than half the kernel size of {kernel}"),
                );
            }
            // Winners are stored in 32 bits, and a tap's number must not overflow.
            let limit = i32::MAX as usize;

            if geometry.input_pixels().max(geometry.taps()) > limit {
                return x.refuse(op, format!("an image or a window has over {limit} pixels"));
            }
            Self::apply(pool(geometry), [x])
        })
    }

    pub(crate) fn max_pool(self, windows: &[WindowSizes]) -> Result<Self> {
        self.pool("max_pool", windows, MaxPool)
    }

    pub(crate) fn avg_pool(self, windows: &[WindowSizes]) -> Result<Self> {
        self.pool("avg_pool", windows, |geometry| AvgPool { geometry, reversed: false })
    }
}

impl<E: Float> DynTensor<E> {
    /// The largest element of each window over the last axes of `[batch,] channels, ..`.
    ///
    /// The typed form is the layer [`MaxPool`](crate::nn::MaxPool).
    ///
    /// # Errors
    /// If there are not one to three windows, or one does not fit or is padded by over half.
    #[doc(alias = "max_pool1d", alias = "max_pool2d", alias = "max_pool3d")]
    pub fn max_pool(&self, windows: &[WindowSizes]) -> Result<Self> {
        self.raw.clone().max_pool(windows).map(Self::from_raw)
    }

    /// The mean of each window over the last axes of `[batch,] channels, ..`, padding included.
    ///
    /// The typed form is the layer [`AvgPool`](crate::nn::AvgPool).
    ///
    /// # Errors
    /// As for [`max_pool`](Self::max_pool).
    #[doc(alias = "avg_pool1d", alias = "avg_pool2d", alias = "avg_pool3d")]
    pub fn avg_pool(&self, windows: &[WindowSizes]) -> Result<Self> {
        self.raw.clone().avg_pool(windows).map(Self::from_raw)
    }
}
