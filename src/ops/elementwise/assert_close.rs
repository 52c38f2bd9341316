//! What `assert_close!` calls.

use crate::nn::Param;
use crate::plan::View;
use crate::{DType, DynTensor, Float, Result, Shape, Tensor, Tolerance};

/// A tensor of `E`, a number, or arrays, slices or vectors of those.
pub trait Values<E> {
    fn values(&self) -> Result<DynTensor<E>>;
}

macro_rules! values {
    ($([$($generics:tt)*] $type:ty: |$own:ident| $values:expr;)*) => {$(
        impl<E: Float, $($generics)*> Values<E> for $type {
            fn values(&self) -> Result<DynTensor<E>> {
                let $own = self;
                $values
            }
        }
    )*};
}

values! {
    [] DynTensor<E>: |own| Ok(own.detach());
    [S: Shape] Tensor<S, E>: |own| own.as_dyn().values();
    [S: Shape] Param<S, E>: |own| own.as_dyn().values();
    [S: Shape] View<'_, S, E>: |own| DynTensor::from_slice(own.sizes(), own.as_slice());
    [T: Values<E> + ?Sized] &T: |own| T::values(own);
    [T: Values<E>, const N: usize] [T; N]: |own| own[..].values();
    [T: Values<E>] Vec<T>: |own| own[..].values();
    [T: Values<E>] [T]: |own| match own {
        [] => DynTensor::zeros(&[0]),
        _ => DynTensor::stack(&own.iter().map(T::values).collect::<Result<Vec<_>>>()?, 0),
    };
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Values<Self> for $type {
            fn values(&self) -> Result<DynTensor<Self>> {
                DynTensor::from_vec(&[], vec![*self])
            }
        }
    )*};
}
numbers!(f32, f64);

fn difference<E: Float>(
    left: &DynTensor<E>,
    right: &DynTensor<E>,
    tolerance: Option<Tolerance>,
) -> Result<Option<String>> {
    if left.sizes() != right.sizes() {
        return Ok(Some(format!("the shapes {:?} and {:?} differ", left.sizes(), right.sizes())));
    }
    // Those of `torch.testing.assert_close`.
    let [relative, absolute] = if E::DTYPE == DType::F32 { [1.3e-6, 1e-5] } else { [1e-7; 2] };
    let tolerance =
        tolerance.unwrap_or(Tolerance::default().with_relative(relative).with_absolute(absolute));
    let are_close = left.is_close(right, tolerance)?;
    let far = || {
        left.iter()
            .zip(right)
            .zip(&are_close)
            .enumerate()
            .filter_map(|(at, (pair, is_close))| (!is_close).then_some((at, pair)))
    };
    let gap = |(a, b): (E, E)| (a.to_scalar().as_f64() - b.to_scalar().as_f64()).abs();
    let Some((at, worst)) = far().max_by(|(_, a), (_, b)| gap(*a).total_cmp(&gap(*b))) else {
        return Ok(None);
    };
    let index = (0..left.rank())
        .map(|axis| at / left.sizes()[axis + 1..].iter().product::<usize>() % left.sizes()[axis]);
    Ok(Some(format!(
        "{} of {} elements differ by more than {tolerance}\nthe most at {:?}: {:?} and {:?}, by {:.3e}\n left: {left}\nright: {right}",
        far().count(),
        left.len(),
        Vec::from_iter(index),
        worst.0,
        worst.1,
        gap(worst),
    )))
}

#[doc(hidden)]
#[track_caller]
pub fn assert_close<E: Float>(
    left: &(impl Values<E> + ?Sized),
    right: &(impl Values<E> + ?Sized),
    tolerance: Option<Tolerance>,
    what: std::fmt::Arguments<'_>,
) {
    let found = left.values().and_then(|left| difference(&left, &right.values()?, tolerance));
    if let Some(reason) = found.unwrap_or_else(|error| Some(error.to_string())) {
        panic!("{what}: {reason}");
    }
}
