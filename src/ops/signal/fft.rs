//! Fourier transforms.

use std::cell::RefCell;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::graph::Op;
use crate::kernels::signal::fft::rows;
use crate::runtime::{Fft, Transform};
use crate::shape::{Bins, HasAxis, OneSided, Shape, SpectrumOf};
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Function, RawTensor, Traced, threads, with_float,
};
use crate::{Complex, DType, DynTensor, Float, Result, Tensor};

/// Along the last axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fourier {
    pub transform: Transform,
    pub len: usize,
}

/// The table of `fft`. A thread keeps its last few short ones, which take longer to make than to use once.
fn table(fft: Fft, dtype: DType) -> Array {
    const KEPT: usize = 4;
    const LONGEST: usize = 1 << 16;
    thread_local!(static TABLES: RefCell<Vec<(Fft, Array)>> = const { RefCell::new(Vec::new()) });
    let make = || with_float!(dtype, |E| Array::from_vec(fft.table::<E>()));
    let cached = TABLES.try_with(|tables| {
        let mut tables = tables.borrow_mut();
        let known = tables.iter().position(|(own, table)| (*own, table.dtype()) == (fft, dtype));
        let table = known.map_or_else(make, |at| tables.remove(at).1);
        if fft.len <= LONGEST {
            tables.insert(0, (fft, table.clone()));
            tables.truncate(KEPT);
        }
        table
    });
    cached.unwrap_or_else(|_| make())
}

impl Function for Fourier {
    fn name(&self) -> &'static str {
        match self.transform {
            Transform::Forward => "fft",
            Transform::Inverse => "ifft",
            Transform::Real => "rfft",
            Transform::InverseReal => "irfft",
        }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Fft { transform: self.transform, len: self.len })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (x, ty) = (inputs[0].contiguous()?, super::output_type(self, &inputs)?);
        let (mut out, count) =
            (Array::row_major(ty.dtype, &ty.sizes)?, ty.len() / ty.sizes[ty.sizes.len() - 1]);
        let fft = Fft::new(self.transform, self.len, count);
        Array::check_room(ty.dtype.part(), Axes::from_iter([fft.scratch_len()]))?;
        let (table, [before, after], cost) =
            (table(fft, ty.dtype.part()), fft.lens(), count.saturating_mul(fft.row_cost()));
        let share = threads::share(count, cost).next_multiple_of(if fft.batched {
            crate::simd::MAX_LANES
        } else {
            1
        });
        with_float!(ty.dtype.part(), |E| {
            let (x, is_real) = (cast_slice::<u8, E>(x.bytes()), !ty.dtype.is_complex());
            let out = if is_real {
                out.dense_mut::<E>()
            } else {
                cast_slice_mut(out.dense_mut::<Complex<E>>())
            };
            threads::try_for_each(
                x.chunks(share * before).zip(out.chunks_mut(share * after)),
                cost,
                |(x, out)| {
                    let mut scratch = Array::row_major(ty.dtype.part(), &[fft.scratch_len()])?;
                    rows(level(), &fft, table.dense(), x, scratch.dense_mut(), out);
                    Ok(())
                },
            )
        })?;
        Ok(out)
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let (len, samples) = (self.len, self.len as f64);
        let apply = |transform, x| RawTensor::apply(Self { transform, len }, [x]);
        // A bin between the two ends stands for its mirror image too.
        let by_bin = |x: RawTensor, ends: f64, others: f64| {
            let factors = Vec::from_iter(
                (0..=len / 2).map(|bin| if bin == 0 || 2 * bin == len { ends } else { others }),
            );
            let factors = RawTensor::from(Array::from_vec(factors))
                .cast(x.dtype().part())?
                .broadcast(&x.sizes())?;
            RawTensor::in_floats([x], &|[part]| part.mul(factors.clone()))
        };
        let scaled =
            |x: RawTensor, factor: f64| RawTensor::in_floats([x], &|[part]| part.scale(factor));
        pass.give(0, |_| match self.transform {
            Transform::Forward => scaled(apply(Transform::Inverse, g)?, samples),
            Transform::Inverse => scaled(apply(Transform::Forward, g)?, samples.recip()),
            Transform::Real => apply(Transform::InverseReal, by_bin(g, samples, samples / 2.0)?),
            Transform::InverseReal => {
                by_bin(apply(Transform::Real, g)?, samples.recip(), 2.0 / samples)
            }
        })
    }
}

impl RawTensor {
    /// Of `len` samples along `axis` or, with none, of as many as that has.
    pub(crate) fn fourier(
        self,
        transform: Transform,
        axis: isize,
        len: Option<usize>,
    ) -> Result<Self> {
        let (axis, last) = (
            self.axis(Fourier { transform, len: 0 }.name(), axis)? as isize,
            self.rank() as isize - 1,
        );
        let swapped = |x: Self| if axis == last { Ok(x) } else { x.transpose(axis, last) };
        let op = Fourier { transform, len: len.unwrap_or(self.sizes()[axis as usize]) };
        swapped(Self::apply(op, [swapped(self)?])?)
    }
}

impl<E: Float> DynTensor<Complex<E>> {
    /// As [`Tensor::fft`], along any axis.
    ///
    /// # Errors
    /// If there is no such axis, or it is empty.
    pub fn fft(&self, axis: isize) -> Result<Self> {
        self.through(|x| x.fourier(Transform::Forward, axis, None))
    }

    /// As [`Tensor::ifft`], along any axis.
    ///
    /// # Errors
    /// If there is no such axis, or it is empty.
    pub fn ifft(&self, axis: isize) -> Result<Self> {
        self.through(|x| x.fourier(Transform::Inverse, axis, None))
    }

    /// As [`Tensor::irfft`], along any axis.
    ///
    /// # Errors
    /// If there is no such axis, or it does not have `len / 2 + 1` bins.
    pub fn irfft(&self, axis: isize, len: usize) -> Result<DynTensor<E>> {
        self.through(|x| x.fourier(Transform::InverseReal, axis, Some(len)))
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::rfft`], along any axis.
    ///
    /// # Errors
    /// If there is no such axis, or it is empty.
    pub fn rfft(&self, axis: isize) -> Result<DynTensor<Complex<E>>> {
        self.through(|x| x.fourier(Transform::Real, axis, None))
    }
}

impl<S: Shape + HasAxis<-1>, E: Float> Tensor<S, Complex<E>> {
    /// The discrete Fourier transform along the last axis, which may have any length.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let z = Tensor::from([1.0_f32, 2.0, 3.0]).cast::<Complex<f32>>();
    /// assert_eq!(z.fft().get([0]), Complex::new(6.0, 0.0));
    /// assert_close!(z.fft().ifft().real(), z.real());
    /// ```
    #[track_caller]
    #[doc(alias = "dft")]
    pub fn fft(&self) -> Self {
        Self::of(self.as_dyn().fft(-1))
    }

    /// The inverse of [`fft`](Self::fft). It divides by the length.
    #[track_caller]
    pub fn ifft(&self) -> Self {
        Self::of(self.as_dyn().ifft(-1))
    }

    /// The `len` real samples whose [`rfft`](Tensor::rfft) this is. Two lengths have as many bins, so it must be given.
    ///
    /// # Panics
    /// If a `Dyn` size is not `len / 2 + 1`.
    #[track_caller]
    pub fn irfft<N: OneSided>(&self, len: N) -> Tensor<S::With<N>, E>
    where
        S::Dim: SpectrumOf<Bins<N>>,
    {
        Tensor::of(self.as_dyn().irfft(-1, len.size()))
    }
}

impl<S: Shape + HasAxis<-1>, E: Float> Tensor<S, E> {
    /// The Fourier transform of `N` real samples along the last axis: the `N / 2 + 1` bins that the others mirror.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let x = Tensor::<s![3, 400]>::from_fn(|at| (at as f32).sin());
    /// let spectrum: Tensor<s![3, 201], Complex<f32>> = x.rfft();
    /// assert_close!(spectrum.irfft(Const::<400>), x);
    /// ```
    #[track_caller]
    pub fn rfft(&self) -> Tensor<S::With<Bins<S::Dim>>, Complex<E>>
    where
        S::Dim: OneSided,
    {
        Tensor::of(self.as_dyn().rfft(-1))
    }
}
