//! Cutting a signal into frames that may overlap, and adding them up again.

use super::output_type;
use crate::graph::Op;
use crate::shape::{Const, Followed, HasAxis, Shape, Slid, Slide, TransposedWindow, Window};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, Layout, RawTensor, Traced, threads, with_float,
};
use crate::{DynTensor, Element, Float, PadMode, Result, Tensor, runtime};

#[derive(Debug)]
pub(crate) struct Frames {
    pub len: usize,
    pub hop: usize,
}

/// Its second input, if it has one, is the weights of the graph's op.
#[derive(Debug)]
pub(crate) struct OverlapAdd {
    pub hop: usize,
}

impl Frames {
    /// The frames as a view of `layout`, in which elements may occur several times.
    pub fn of(&self, layout: &Layout) -> Layout {
        let (last, Layout { sizes, strides, offset }) = (layout.sizes.len() - 1, *layout);
        let frames = (sizes[last] - self.len) / self.hop + 1;
        let step = if frames > 1 { strides[last] * self.hop } else { self.len * strides[last] };
        Layout {
            sizes: sizes.ending_in(&[frames]).followed_by(&[self.len]),
            strides: strides.ending_in(&[step]).followed_by(&[strides[last]]),
            offset,
        }
    }
}

impl Function for Frames {
    fn name(&self) -> &'static str {
        "frames"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Frames { len: self.len, hop: self.hop })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        output_type(self, &inputs)
            .and_then(|_| inputs[0].view(self.of(&inputs[0].layout)).contiguous())
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            let sums =
                RawTensor::in_floats([g], &|g| RawTensor::apply(OverlapAdd { hop: self.hop }, g))?;
            let unread = pass.sizes(0)[sums.rank() - 1] - sums.sizes()[sums.rank() - 1];
            sums.pad(&[(0, unread as isize)], PadMode::ZEROS)
        })
    }
}

impl Function for OverlapAdd {
    fn name(&self) -> &'static str {
        "overlap_add"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::OverlapAdd { hop: self.hop })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (ty, x, weights) = (
            output_type(self, &inputs)?,
            inputs[0].contiguous()?,
            inputs.get(1).map(Array::contiguous).transpose()?,
        );
        let (mut out, [.., frames, len]) =
            (Array::row_major(ty.dtype, &ty.sizes)?, x.sizes().around(ty.sizes.len() - 1));
        let step = runtime::OverlapAdd { frames, len, hop: self.hop };
        with_float!(ty.dtype, |E| threads::for_each_chunk(
            out.dense_mut::<E>(),
            step.samples(),
            frames * len,
            |rows, out| {
                step.add(
                    &x.dense()[rows.start * frames * len..],
                    weights.as_ref().map_or(&[], Array::dense),
                    out,
                );
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let sizes = pass.sizes(0);
        if pass.input_count() == 1 {
            return pass.give(0, |_| {
                RawTensor::apply(Frames { len: sizes[sizes.len() - 1], hop: self.hop }, [g])
            });
        }
        pass.through(g, &|inputs| {
            let add = |frames| RawTensor::apply(Self { hop: self.hop }, [frames]);
            let (sums, totals) = (
                add(inputs[0].clone())?,
                add(inputs[1].clone().broadcast(&sizes[sizes.len() - 2..])?)?,
            );
            let is_empty = totals.clone().compare_with(runtime::Comparison::Eq, 0.0)?;
            totals
                .fill_where(is_empty, 1.0)?
                .broadcast(&sums.sizes())
                .and_then(|totals| sums.div(totals))
        })
    }
}

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::frames`].
    ///
    /// # Errors
    /// If `len` or `hop` is 0, or the last axis is shorter than a frame.
    pub fn frames(&self, len: usize, hop: usize) -> Result<Self> {
        self.through(|x| RawTensor::apply(Frames { len, hop }, [x]))
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::overlap_add`].
    ///
    /// # Errors
    /// If `hop` is 0, or there is no frame.
    pub fn overlap_add(&self, hop: usize) -> Result<Self> {
        self.through(|x| RawTensor::apply(OverlapAdd { hop }, [x]))
    }
}

/// `S` with the number of its frames in place of its samples.
pub(crate) type Framed<S, const LEN: usize, const HOP: usize> =
    <S as HasAxis<-1>>::With<Slid<<S as HasAxis<-1>>::Dim, Window<LEN, HOP>>>;

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Cuts the last axis into frames of `LEN` samples, each `HOP` after the one before. Samples after the last whole frame are left out.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let frames: Tensor<s![2, 3]> = Tensor::from([1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).frames::<3, 2>();
    /// assert_eq!(frames.to_array(), [[1.0, 2.0, 3.0], [3.0, 4.0, 5.0]]);
    /// assert_eq!(frames.overlap_add::<3, 2>().to_array(), [1.0, 2.0, 6.0, 4.0, 5.0]);
    /// ```
    ///
    /// # Panics
    /// If a `Dyn` axis is shorter than a frame.
    #[track_caller]
    #[doc(alias = "unfold", alias = "sliding_window_view")]
    pub fn frames<const LEN: usize, const HOP: usize>(
        &self,
    ) -> Tensor<<Framed<S, LEN, HOP> as Followed<(Const<LEN>,)>>::Out, E>
    where
        S: HasAxis<-1, Dim: Slide<Window<LEN, HOP>>>,
        Framed<S, LEN, HOP>: Followed<(Const<LEN>,)>,
    {
        Tensor::of(self.as_dyn().frames(LEN, HOP))
    }
}

type Rows<S> = <S as HasAxis<-1>>::Without;
type Joined<S, W> = <Rows<S> as HasAxis<-1>>::With<Slid<<Rows<S> as HasAxis<-1>>::Dim, W>>;

impl<S: Shape, E: Float> Tensor<S, E> {
    /// Adds up the [`frames`](Self::frames) of `[.., frames, LEN]`, each `HOP` samples after the one before.
    ///
    /// # Panics
    /// If a `Dyn` size is not `LEN`, or there is no frame.
    #[track_caller]
    pub fn overlap_add<const LEN: usize, const HOP: usize>(
        &self,
    ) -> Tensor<Joined<S, TransposedWindow<LEN, HOP>>, E>
    where
        S: HasAxis<
                -1,
                Dim: crate::shape::Meet<Const<LEN>>,
                Without: HasAxis<-1, Dim: Slide<TransposedWindow<LEN, HOP>>>,
            >,
    {
        Tensor::of(match self.size::<-1>() == LEN {
            true => self.as_dyn().overlap_add(HOP),
            false => {
                self.raw().refuse("overlap_add", format!("its frames must have {LEN} samples"))
            }
        })
    }
}
