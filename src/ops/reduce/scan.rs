//! Cumulative sums and products.

use crate::graph::Op;
use crate::kernels::reduce::scan::{Running, Scan};
use crate::shape::{HasAxis, Shape};
use crate::tensor::{
    Array, Axes, Backward, Call, Function, Keeps, RawTensor, Scalar, Traced, threads, with_ordered,
};
use crate::{DynTensor, Ordered, Result, Tensor};

/// The second input, of [`Running::Linear`] only, is its factors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cumulative {
    pub running: Running,
    pub reversed: bool,
    pub axis: usize,
}

impl Cumulative {
    /// `x` moved one step on in this direction, with `fill` in the place that is left.
    fn delayed(self, x: RawTensor, fill: f64) -> Result<RawTensor> {
        let Some(len) = x.sizes()[self.axis].checked_sub(1) else { return Ok(x) };
        let first = Array::repeat(x.dtype(), Scalar::Float(fill), x.sizes().with(self.axis, 1))?;
        let rest = x.narrow(self.name(), self.axis as isize, self.reversed.into(), len)?;
        let parts = if self.reversed { vec![rest, first.into()] } else { vec![first.into(), rest] };
        RawTensor::concat(parts, self.axis as isize)
    }
}

impl Function for Cumulative {
    fn name(&self) -> &'static str {
        match self.running {
            Running::Sum => "cumsum",
            Running::Product => "cumprod",
            Running::Linear => "cumprod's gradient",
        }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Op(Op::Scan { running: self.running, reversed: self.reversed, axis: self.axis })
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let order = inputs[0].layout.order();
        let x = inputs[0].arranged(&order)?;
        let factors = inputs.get(1).unwrap_or(&x).arranged(&order)?;
        let mut out = Array::unwritten(x.dtype(), x.sizes(), &order)?;
        let (len, inner) = (x.sizes()[self.axis], out.layout.strides[self.axis]);
        let (scan, block) =
            (Scan { running: self.running, reversed: self.reversed, len, inner }, len * inner);
        with_ordered!(x.dtype(), |T| threads::for_each_chunk(
            out.dense_mut::<T>(),
            block,
            3 * block,
            |blocks, out| {
                let start = blocks.start * block;
                scan.apply(&x.dense()[start..], &factors.dense()[start..], out);
            }
        ));
        Ok(out)
    }

    fn keeps(&self) -> Keeps {
        if self.running == Running::Sum { Keeps::Nothing } else { Keeps::Both }
    }

    // Nothing is divided, so zeros are no special case at any order.
    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let back = Self { reversed: !self.reversed, ..*self };
        if self.running == Running::Sum {
            return pass.give(0, |_| RawTensor::apply(back, [g]));
        }
        let last = pass.input_count() - 1;
        let factors = back.delayed(pass.input(last), 0.0)?;
        let carried = RawTensor::apply(Self { running: Running::Linear, ..back }, [g, factors])?;
        let before_all = if self.running == Running::Product { 1.0 } else { 0.0 };
        pass.give(last, |pass| self.delayed(pass.output(), before_all)?.mul(carried.clone()))?;
        if self.running == Running::Linear { pass.give(0, |_| Ok(carried)) } else { Ok(()) }
    }
}

impl RawTensor {
    /// For each element, the product of all others along `axis`.
    pub(crate) fn product_of_others(self, axis: usize) -> Result<Self> {
        let [before, after] = [false, true].map(|reversed| {
            let op = Cumulative { running: Running::Product, reversed, axis };
            op.delayed(Self::apply(op, [self.clone()])?, 1.0)
        });
        before?.mul(after?)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident $running:ident $example:literal;)*) => {
        impl<E: Ordered> DynTensor<E> {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If there is no such axis.
            pub fn $method(&self, axis: isize) -> Result<Self> {
                let axis = self.raw.axis(stringify!($method), axis)?;
                self.through(|x| RawTensor::apply(Cumulative { running: Running::$running, reversed: false, axis }, [x]))
            }
        )*}

        impl<S: Shape, E: Ordered> Tensor<S, E> {$(
            $(#[$doc])*
            ///
            /// ```
            #[doc = concat!("let y = shapewise::Tensor::from([2_i64, 3, 4]).", stringify!($method), "::<0>();")]
            #[doc = concat!("assert_eq!(y.to_vec(), ", $example, ");")]
            /// ```
            #[track_caller]
            pub fn $method<const AXIS: isize>(&self) -> Self
            where
                S: HasAxis<AXIS>,
            {
                Self::of(self.as_dyn().$method(AXIS))
            }
        )*}
    };
}

methods! {
    /// The sum of each element and all before it along an axis. Floats are added as `f64`.
    cumsum Sum "[2, 5, 9]";
    /// The product of each element and all before it along an axis.
    cumprod Product "[2, 6, 24]";
}
