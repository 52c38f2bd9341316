//! Steps whose operands are laid out as their output is.
//!
//! They are always inlined, so that emitted code links only the functions that it names.

use num_traits::AsPrimitive;

use shapewise_macros::{Source, step};

use super::{Binary, Comparison, Context, Operand, Unary};
use crate::Complex;
use crate::elementwise::{combine, map, plain};
use crate::norm::batch_norm::{Centred, affine};

#[derive(Clone, Copy, Debug, Source)]
pub struct Map {
    pub function: Unary,
}

#[step(unit = super::LINES, in_place)]
impl Map {
    #[inline(always)]
    pub fn run(&self, context: Context, x: Operand<'_, f32>, out: &mut [f32]) {
        map(context.level, self.function, context.part(x), out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Combine {
    pub function: Binary,
}

/// The elements that [`Combine`] takes.
pub trait Combined: Sized {
    fn combine(
        context: Context,
        function: Binary,
        operands: [Operand<'_, Self>; 2],
        out: &mut [Self],
    );
}

macro_rules! combined {
    ($($type:ty = |$context:tt, $function:ident, $operands:ident, $out:ident| $kernel:expr;)*) => {$(
        impl Combined for $type {
            #[inline(always)]
            fn combine($context: Context, $function: Binary, $operands: [Operand<'_, Self>; 2], $out: &mut [Self]) {
                $kernel;
            }
        }
    )*};
}

combined! {
    f32 = |context, function, operands, out| combine(context.level, function, operands, out);
    i64 = |_, function, operands, out| plain::combine_integers(function, operands, out);
    Complex<f32> = |_, function, operands, out| plain::combine_complex(function, operands, out);
}

#[step(unit = super::LINES, in_place)]
impl Combine {
    #[inline(always)]
    pub fn run<T: Combined>(
        &self,
        context: Context,
        a: Operand<'_, T>,
        b: Operand<'_, T>,
        out: &mut [T],
    ) {
        T::combine(context, self.function, [context.part(a), context.part(b)], out);
    }
}

/// Writes 1 where the comparison holds, and 0 elsewhere.
#[derive(Clone, Copy, Debug, Source)]
pub struct Compare {
    pub comparison: Comparison,
}

#[step(grain = 1)]
impl Compare {
    #[inline(always)]
    pub fn run<T: PartialOrd + Copy>(
        &self,
        context: Context,
        a: Operand<'_, T>,
        b: Operand<'_, T>,
        out: &mut [u8],
    ) {
        plain::compare(self.comparison, [context.part(a), context.part(b)], out);
    }
}

/// One operand or the other, as a mask says.
#[derive(Clone, Copy, Debug, Source)]
pub struct Select {}

#[step(grain = 1)]
impl Select {
    #[inline(always)]
    pub fn run<T: Copy>(
        &self,
        context: Context,
        mask: &[u8],
        yes: Operand<'_, T>,
        no: Operand<'_, T>,
        out: &mut [T],
    ) {
        plain::choose(&mask[context.start..], [context.part(yes), context.part(no)], out);
    }
}

#[derive(Clone, Copy, Debug, Source)]
pub struct Cast {}

#[step(grain = 1)]
impl Cast {
    #[inline(always)]
    pub fn run<T: AsPrimitive<U>, U: Copy + 'static>(
        &self,
        context: Context,
        x: &[T],
        out: &mut [U],
    ) {
        out.iter_mut().zip(&x[context.start..]).for_each(|(out, x)| *out = x.as_());
    }
}

/// `(x - centre) * scale + shift` for each channel, which is the innermost axis.
#[derive(Clone, Copy, Debug, Source)]
pub struct Affine {
    pub channels: usize,
}

#[step(unit = self.channels, block = 4096_usize.next_multiple_of(self.channels))]
impl Affine {
    pub fn run(
        &self,
        context: Context,
        x: &[f32],
        centre: &[f32],
        scale: &[f32],
        shift: &[f32],
        out: &mut [f32],
    ) {
        let x = Centred { values: &x[context.start..], centre };
        affine(context.level, &[(x, scale)], &shift[..self.channels], out);
    }
}
