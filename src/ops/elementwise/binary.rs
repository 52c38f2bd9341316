//! Elementwise functions of two tensors, from the table in the kernels' `functions.rs`.

use std::ops::Range;

use crate::graph::Op;
use crate::kernels::elementwise::functions::binary_functions;
use crate::kernels::elementwise::plain::{Comparison, combine_complex, combine_integers};
use crate::kernels::elementwise::{Binary, combine};
use crate::simd::Operand;
use crate::tensor::trace::level;
use crate::tensor::{
    Array, Axes, Backward, Call, Few, Function, Keeps, RawTensor, Traced, threads, with_float,
};
use crate::{DType, Element, Result};

/// The arguments of an elementwise op, laid out alike so that one flat loop serves.
pub(crate) struct Elementwise {
    /// `None` for the one whose memory became the output.
    inputs: Few<Option<Array>>,
    pub out: Array,
}

impl Elementwise {
    pub fn new(inputs: Few<Array>) -> Result<Self> {
        let (dtype, sizes) = (inputs[0].dtype(), inputs[0].sizes());
        let order = common_order(&inputs);
        let mut inputs: Few<_> = inputs.into_iter().map(Some).collect();
        let mut reused = None;
        for slot in &mut inputs {
            let Some(input) =
                slot.as_mut().filter(|input| input.len() == 1 || !input.layout.is_repeated())
            else {
                continue;
            };
            if !input.layout.is_dense_in(&order) {
                *input = input.copied(&order)?;
            }
            if reused.is_none() && input.is_unshared() {
                reused = slot.take();
            }
        }
        Ok(Self { inputs, out: reused.map_or_else(|| Array::unwritten(dtype, sizes, &order), Ok)? })
    }

    pub fn run<E: Element, const N: usize>(
        &mut self,
        kernel: impl Fn([Operand<'_, E>; N], &mut [E]) + Sync,
    ) {
        threads::for_each_chunk(self.out.dense_mut(), 1, 1, |range, out| {
            let given =
                |index: usize| self.inputs[index].as_ref().map(|x| operand(x, range.clone()));
            kernel(std::array::from_fn(|index| given(index).unwrap_or(Operand::Output)), out);
        });
    }
}

macro_rules! binary_ops {
    ($(
        $name:ident $method:ident {
            value: $value:expr,
            kept: $kept:literal,
            gradients: |$g:ident, $a:ident, $b:ident| [$first:expr, $second:expr],
        }
    )*) => {
        impl Function for Binary {
            fn name(&self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($method),)*
                }
            }

            fn traced(&self, _: Axes) -> Traced {
                Traced::Op(Op::Binary { function: *self })
            }

            fn forward(&self, call: Call<'_>) -> Result<Array> {
                let mut work = Elementwise::new(call.inputs)?;
                match work.out.dtype() {
                    DType::I64 => work.run(|operands, out| combine_integers(*self, operands, out)),
                    complex if complex.is_complex() => with_float!(complex.part(), |E| {
                        work.run(|operands, out| combine_complex::<E>(*self, operands, out))
                    }),
                    float => with_float!(float, |E| work.run::<E, 2>(|operands, out| combine(level(), *self, operands, out))),
                }
                Ok(work.out)
            }

            fn keeps(&self) -> Keeps {
                let kept = match self {
                    $(Self::$name => $kept,)*
                };
                if kept { Keeps::Inputs } else { Keeps::Nothing }
            }

            fn backward(&self, upstream: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
                // The gradient of a complex function has the conjugate of its slope.
                let kept = (self.keeps() == Keeps::Inputs).then(|| [0, 1].map(|index| pass.input(index).conj()));
                let kept = kept.into_iter().flatten().collect::<Result<Few<_>>>()?;
                let gradient = |first: bool, upstream: RawTensor| match self {
                    $(Self::$name => {
                        let ($g, $a, $b) = (upstream, || kept[0].clone(), || kept[1].clone());
                        if first { $first } else { $second }
                    })*
                };
                // The last to use the upstream gradient owns it, and so can overwrite it.
                pass.give(1, |_| gradient(false, upstream.clone()))?;
                pass.give(0, |_| gradient(true, upstream))
            }
        }

        impl RawTensor {$(
            pub(crate) fn $method(self, other: Self) -> Result<Self> {
                self.combine(Binary::$name, other)
            }
        )*}
    };
}

binary_functions!(binary_ops);

/// An array as the operand of a kernel that does not work in place.
pub(crate) struct Aligned(Array);

impl Aligned {
    pub fn new(x: &Array, order: &[usize]) -> Result<Self> {
        Ok(Self(if x.layout.is_repeated() { x.clone() } else { x.arranged(order)? }))
    }

    pub fn operand<T: Element>(&self, range: Range<usize>) -> Operand<'_, T> {
        operand(&self.0, range)
    }
}

/// The part `range` of a dense array, or the one element of a repeated one.
fn operand<T: Element>(x: &Array, range: Range<usize>) -> Operand<'_, T> {
    if x.layout.is_repeated() {
        Operand::Scalar(x.strided()[0])
    } else {
        Operand::Slice(&x.strided()[range])
    }
}

/// The order in which an elementwise op on `inputs` copies least.
pub(crate) fn common_order(inputs: &[Array]) -> Axes {
    inputs
        .iter()
        .find_map(|input| input.layout.dense_order())
        .unwrap_or_else(|| inputs[0].layout.order())
}

impl RawTensor {
    #[inline(never)]
    fn combine(self, function: Binary, other: Self) -> Result<Self> {
        Self::apply(function, self.paired(other, function.name())?)
    }

    /// Both tensors in one shape: they have it already, or one is a scalar.
    pub(crate) fn paired(self, other: Self, op: &'static str) -> Result<[Self; 2]> {
        let (a, b) = (self.sizes(), other.sizes());
        if a != b && !a.is_empty() && !b.is_empty() {
            return self.refuse_with(
                &other,
                op,
                "the shapes must be equal; `broadcast` one of them",
            );
        }
        let sizes = if a.is_empty() { b } else { a };
        Ok([self.broadcast(&sizes)?, other.broadcast(&sizes)?])
    }

    #[inline(never)]
    pub(crate) fn scale(self, factor: f64) -> Result<Self> {
        let factor = self.constant_like(factor)?;
        self.mul(factor)
    }

    #[inline(never)]
    pub(crate) fn shift(self, term: f64) -> Result<Self> {
        let term = self.constant_like(term)?;
        self.add(term)
    }

    #[inline(never)]
    pub(crate) fn subtract_from(self, minuend: f64) -> Result<Self> {
        self.constant_like(minuend)?.sub(self)
    }
}
