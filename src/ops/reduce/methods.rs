//! The public methods of every reduction: over all axes, one or several, kept or not.

use crate::kernels::reduce::Reduction;
use crate::ops::Correction;
use crate::shape::{AxisList, Const, HasAxes, HasAxis, Shape};
use crate::tensor::{Axes, RawTensor};
use crate::{DynTensor, Element, Float, Inexact, Number, Ordered, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// Reduces `axes`, or all if there is no list, with a `reduction` that keeps them.
    fn reduce<T: Element>(
        &self,
        op: &'static str,
        axes: Option<&[isize]>,
        keep: bool,
        reduction: &dyn Fn(RawTensor, Axes) -> Result<RawTensor>,
    ) -> Result<DynTensor<T>> {
        let axes = axes.map_or(Ok(Axes::in_order(self.rank())), |axes| self.raw.axes(op, axes))?;
        let kept = reduction(self.raw.clone(), axes)?;
        let sizes = self.raw.sizes().pick(&axes.others(self.rank()));
        if keep { Ok(kept) } else { kept.reshape(&sizes) }.map(DynTensor::from_raw)
    }
}

/// One form of a reduction, on both kinds of tensor.
macro_rules! form {
    (
        { [$($generics:tt)*] $element:ty => $out:ty, $op:ident($($name:ident: $type:ty),*) = $reduction:expr, $errors:literal }
        $(#[$doc:meta])* [$(#[$example:meta])*]
        $method:ident $keep:literal, dynamic($($axis:ident: $axis_type:ty)?) $axes:expr,
        typed[$($parameter:tt)*] $($given:expr)? => $shape:ty where [$($bound:tt)*]
    ) => {
        impl<$($generics)*> DynTensor<$element> {
            $(#[$doc])*
            ///
            /// # Errors
            #[doc = concat!("If an axis is out of range or named twice", $errors, ".")]
            pub fn $method(&self, $($axis: $axis_type,)? $($name: $type),*) -> Result<DynTensor<$out>> {
                self.reduce(stringify!($op), $axes, $keep, &$reduction)
            }
        }

        impl<S: Shape, $($generics)*> Tensor<S, $element> {
            $(#[$doc])*
            $(#[$example])*
            #[track_caller]
            pub fn $method<$($parameter)*>(&self, $($name: $type),*) -> Tensor<$shape, $out>
            where
                $($bound)*
            {
                Tensor::of(self.as_dyn().$method($($given,)? $($name),*))
            }
        }
    };
}

macro_rules! reductions {
    ($(
        $(#[$doc:meta])* $all:ident $axis:ident $axis_keep:ident [$axes:ident $axes_keep:ident]:
        $definition:tt $input:literal $arguments:literal => $result:literal;
    )*) => {$(
        form! {
            $definition $(#[$doc])* [
                ///
                /// ```
                /// use shapewise::prelude::*;
                ///
                #[doc = concat!("let x = Tensor::from([", $input, "]);")]
                #[doc = concat!("assert_eq!(x.", stringify!($all), "(", $arguments, ").item(), ", $result, ");")]
                #[doc = concat!("assert_eq!(x.", stringify!($axis), "::<1>(", $arguments, ").to_array(), [", $result, "]);")]
                /// ```
            ]
            $all false, dynamic() None, typed[] => () where []
        }
        form! {
            $definition #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along an axis, which is removed.")] []
            $axis false, dynamic(axis: isize) Some(&[axis]),
            typed[const AXIS: isize] AXIS => S::Without where [S: HasAxis<AXIS>]
        }
        form! {
            $definition #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along an axis, which stays with size 1.")] [#[doc(alias = "keepdim")]]
            $axis_keep true, dynamic(axis: isize) Some(&[axis]),
            typed[const AXIS: isize] AXIS => S::With<Const<1>> where [S: HasAxis<AXIS>]
        }
        form! {
            $definition #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over several [axes](crate::axes), which are removed.")] []
            $axes false, dynamic(axes: &[isize]) Some(axes),
            typed[L: AxisList] L::numbers::<S>().as_ref() => S::Without where [S: HasAxes<L>]
        }
        form! {
            $definition #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over several [axes](crate::axes), which stay with size 1.")] []
            $axes_keep true, dynamic(axes: &[isize]) Some(axes),
            typed[L: AxisList] L::numbers::<S>().as_ref() => S::Kept where [S: HasAxes<L>]
        }
    )*};
}

reductions! {
    /// The sum of all elements. Floats are added in blocks, so that long sums stay accurate.
    sum sum_axis sum_axis_keep [sum_axes sum_axes_keep]:
    { [E: Number] E => E, sum() = RawTensor::sum_keep, "" }
    "[1_i64, 2, 3]" "" => "6";

    /// The product of all elements: 1 if there are none.
    #[doc(alias = "product")]
    prod prod_axis prod_axis_keep [prod_axes prod_axes_keep]:
    { [E: Ordered] E => E, prod() = RawTensor::prod_keep, "" }
    "[2_i64, 3, 4]" "" => "24";

    /// The mean of all elements: NaN if there are none.
    mean mean_axis mean_axis_keep [mean_axes mean_axes_keep]:
    { [E: Inexact] E => E, mean() = RawTensor::mean_keep, "" }
    "[1.0_f32, 2.0, 6.0]" "" => "3.0";

    /// The largest element, or NaN if there is one. Equal ones share the gradient.
    #[doc(alias = "amax")]
    max max_axis max_axis_keep [max_axes max_axes_keep]:
    { [E: Ordered] E => E, max() = |x, axes| x.extreme_keep("max", Reduction::Max, axes), ", or has size 0" }
    "[4_i64, 9, 2]" "" => "9";

    /// The smallest element, or NaN if there is one. Equal ones share the gradient.
    #[doc(alias = "amin")]
    min min_axis min_axis_keep [min_axes min_axes_keep]:
    { [E: Ordered] E => E, min() = |x, axes| x.extreme_keep("min", Reduction::Min, axes), ", or has size 0" }
    "[4_i64, 9, 2]" "" => "2";

    /// The row-major position of the first largest element, or of the first NaN.
    /// Over several axes, it counts through them in the order of their list.
    argmax argmax_axis argmax_axis_keep [argmax_axes argmax_axes_keep]:
    { [E: Ordered] E => i64, argmax() = |x, axes| x.arg_reduce_keep(Reduction::Max, axes), ", or has size 0" }
    "[4_i64, 9, 2]" "" => "1";

    /// The row-major position of the first smallest element, or of the first NaN.
    /// Over several axes, it counts through them in the order of their list.
    argmin argmin_axis argmin_axis_keep [argmin_axes argmin_axes_keep]:
    { [E: Ordered] E => i64, argmin() = |x, axes| x.arg_reduce_keep(Reduction::Min, axes), ", or has size 0" }
    "[4_i64, 9, 2]" "" => "2";

    /// The variance of all elements. A large mean costs it no accuracy.
    var var_axis var_axis_keep [var_axes var_axes_keep]:
    { [E: Float] E => E, var(correction: Correction) = |x, axes| x.var_keep(axes, correction), "" }
    "[1.0_f32, 3.0, 5.0]" "Correction::SAMPLE" => "4.0";

    /// The standard deviation of all elements. Where it is 0, so is its gradient.
    std std_axis std_axis_keep [std_axes std_axes_keep]:
    { [E: Float] E => E, std(correction: Correction) = |x, axes| x.std_keep(axes, correction), "" }
    "[1.0_f32, 5.0]" "Correction::POPULATION" => "2.0";

    /// `(Σ |x|ᵖ)^(1/p)` over all elements. `p` may be infinite, or 0 to count those that are not 0.
    /// Where the norm is 0, so is its gradient.
    #[doc(alias = "vector_norm")]
    norm norm_axis norm_axis_keep [norm_axes norm_axes_keep]:
    { [E: Float] E => E, norm(p: f64) = |x, axes| x.norm_keep(axes, p), ", or `p` is NaN, or infinite with no elements" }
    "[3.0_f32, -4.0]" "2.0" => "5.0";

    /// `ln Σ exp(x)` over all elements, with no overflow in between.
    #[doc(alias = "logsumexp")]
    log_sum_exp log_sum_exp_axis log_sum_exp_axis_keep [log_sum_exp_axes log_sum_exp_axes_keep]:
    { [E: Float] E => E, log_sum_exp() = RawTensor::log_sum_exp_keep, "" }
    "[1000.0_f32, -1000.0]" "" => "1000.0";

    /// `Σ x · softmax(x / temperature)` over all elements: a smooth maximum.
    soft_amax soft_amax_axis soft_amax_axis_keep [soft_amax_axes soft_amax_axes_keep]:
    {
        [E: Float] E => E,
        soft_amax(temperature: f64) = |x, axes| x.soft_amax_keep("soft_amax", axes, temperature),
        ", or has size 0, or the temperature is not over 0"
    }
    "[1.0_f32, 3.0]" "0.01" => "3.0";

    /// `-soft_amax(-x)`: a smooth minimum.
    soft_amin soft_amin_axis soft_amin_axis_keep [soft_amin_axes soft_amin_axes_keep]:
    {
        [E: Float] E => E,
        soft_amin(temperature: f64) = |x, axes| x.negate()?.soft_amax_keep("soft_amin", axes, temperature)?.negate(),
        ", or has size 0, or the temperature is not over 0"
    }
    "[1.0_f32, 3.0]" "0.01" => "1.0";

    /// Whether some element is true: false if there are none.
    any any_axis any_axis_keep [any_axes any_axes_keep]:
    { [] bool => bool, any() = RawTensor::any_keep, "" }
    "[false, true]" "" => "true";

    /// Whether every element is true: true if there are none.
    all all_axis all_axis_keep [all_axes all_axes_keep]:
    { [] bool => bool, all() = |x, axes| x.not()?.any_keep(axes)?.not(), "" }
    "[false, true]" "" => "false";
}
