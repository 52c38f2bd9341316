//! What names and formulas [`Meet`].

use super::meet::{Given, Meet, Precedes};
use super::split::{IntoParts, Split};
use super::{Const, Dim, Dyn, Name, Named, Plus, Product, Quotient, Sum, Times, Wide};

/// What the traits that can fail are implemented on, as [`Given`] is.
type Both = Given<0, 0>;

/// A dim whose formulas the compiler can work out.
pub trait Evaluate {
    type Value: Dim;
}
impl<const N: usize> Evaluate for Const<N> {
    type Value = Self;
}
impl<const T: usize, const R: usize> Evaluate for Wide<T, R> {
    type Value = Self;
}
impl Evaluate for Dyn {
    type Value = Self;
}
impl<N, const SIZE: usize> Evaluate for Named<N, Const<SIZE>> {
    type Value = Const<SIZE>;
}
impl<A: Evaluate<Value: Plus<B::Value>>, B: Evaluate> Evaluate for Sum<A, B> {
    type Value = <A::Value as Plus<B::Value>>::Out;
}
impl<A: Evaluate<Value: Times<B::Value>>, B: Evaluate> Evaluate for Product<A, B> {
    type Value = <A::Value as Times<B::Value>>::Out;
}
impl<A, B, const PARTS: usize> Evaluate for Quotient<A, B>
where
    A: Evaluate<Value: Split<PARTS, IntoParts>>,
    B: Evaluate<Value = Const<PARTS>>,
{
    type Value = <A::Value as Split<PARTS, IntoParts>>::Out;
}

/// A dim in which every division leaves no remainder.
#[cfg_attr(not(feature = "std"), allow(dead_code, reason = "layers are the only user"))]
pub trait Exact {}
impl<const N: usize> Exact for Const<N> {}
impl<const T: usize, const R: usize> Exact for Wide<T, R> {}
impl<N, S> Exact for Named<N, S> {}
impl<A: Exact, B: Exact> Exact for Sum<A, B> {}
impl<A: Exact, B: Exact> Exact for Product<A, B> {}
impl<A, B> Exact for Quotient<A, B> where Self: Evaluate {}

#[diagnostic::on_unimplemented(
    message = "these sizes must be equal, but one is `{F}` and the other is {N}",
    label = "sizes do not match",
    note = "if they are equal for all that this code is used with, say so with `.fit()`"
)]
pub trait FormulaIs<F, const N: usize> {}
#[diagnostic::do_not_recommend]
impl<F: Evaluate<Value: Meet<Const<N>>>, const N: usize> FormulaIs<F, N> for Both {}

#[diagnostic::on_unimplemented(
    message = "these sizes must be equal, but one is `{F}` and the other is `{G}`",
    label = "sizes do not match",
    note = "if the two formulas have one value, say so with `.fit()`"
)]
pub trait FormulasAgree<F, G> {}
#[diagnostic::do_not_recommend]
impl<F> FormulasAgree<F, F> for Both {}
// rustc quotes a trait's only impl in its errors, so here is a second, never used.
#[diagnostic::do_not_recommend]
impl FormulasAgree<(), Dyn> for Both {}

#[diagnostic::on_unimplemented(
    message = "these axes must be the same, but one is `{N}` and the other is `{M}`",
    label = "names do not match",
    note = "`rearrange!` and `.transpose()` reorder axes, and `.fit()` renames them"
)]
pub trait NamesAgree<N, M> {
    type Checked<S>;
}
#[diagnostic::do_not_recommend]
impl<N> NamesAgree<N, N> for Both {
    type Checked<S> = S;
}
#[diagnostic::do_not_recommend]
impl NamesAgree<(), Dyn> for Both {
    type Checked<S> = S;
}

/// Each defines a trait that holds if a name's size `Self` is not `Dyn`.
macro_rules! fixed {
    ($($name:ident<[$($generics:tt)*] $other:ident>: $message:literal;)*) => {$(
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "sizes do not match",
            note = "a name of run-time size meets only itself and `Dyn`; `.fit()` checks it against a fixed size at run time"
        )]
        pub trait $name<N, $($generics)*> {}
        #[diagnostic::do_not_recommend]
        impl<N, const OWN: usize, $($generics)*> $name<N, $other> for (Const<OWN>,) {}
        #[diagnostic::do_not_recommend]
        impl<N, const T: usize, const R: usize, $($generics)*> $name<N, $other> for (Wide<T, R>,) {}
    )*};
}

fixed! {
    NameIsNumber<[const SIZE: usize] SIZE>: "these axes must be the same, but one is `{N}` and the other has size {SIZE}";
    NameIsFormula<[F] F>: "these axes must be the same, but one is `{N}` and the other has size `{F}`";
}

impl<N: Name, S: Dim, Role> Meet<Dyn, Role> for Named<N, S> {
    type Common = Self;
}
impl<N: Name, S: Dim, const T: usize, const R: usize, Role> Meet<Wide<T, R>, Role> for Named<N, S> {
    type Common = Self;
}
impl<N: Name, S: Meet<Checked, Role>, M, Z, Checked, Common: Dim, Role> Meet<Named<M, Z>, Role>
    for Named<N, S>
where
    Both: NamesAgree<N, M, Checked<Z> = Checked>,
    Checked: Precedes<Named<N, S::Common>, Next = Common>,
{
    type Common = Common;
}

macro_rules! beside_a_name {
    ([$($generics:tt)*] $other:ty: $fixed:path) => {
        impl<N: Name, S: Dim + Meet<$other, Role>, Role, $($generics)*> Meet<$other, Role> for Named<N, S>
        where
            (S,): $fixed,
        {
            type Common = Self;
        }
        impl<N: Name, S: Dim, Role, $($generics)*> Meet<Named<N, S>, Role> for $other
        where
            (S,): $fixed + Beside<Self, Role>,
        {
            type Common = Named<N, S>;
        }
    };
}
beside_a_name!([const SIZE: usize] Const<SIZE>: NameIsNumber<N, SIZE>);

/// `Left` meets this size. A bound on `Left` itself would send the compiler round in circles.
pub trait Beside<Left, Role> {}
impl<Left: Meet<Const<N>, Role>, Role, const N: usize> Beside<Left, Role> for (Const<N>,) {}
impl<Left, Role, const T: usize, const R: usize> Beside<Left, Role> for (Wide<T, R>,) {}
impl<Left, Role> Beside<Left, Role> for (Dyn,) {}

macro_rules! formulas {
    ($($formula:ident)*) => {$(
        impl<A: Dim, B: Dim, Role> Meet<Dyn, Role> for $formula<A, B> {
            type Common = Self;
        }
        impl<A: Dim, B: Dim, const T: usize, const R: usize, Role> Meet<Wide<T, R>, Role> for $formula<A, B> {
            type Common = Self;
        }
        impl<A: Dim, B: Dim, const N: usize, Role> Meet<Const<N>, Role> for $formula<A, B>
        where
            Both: FormulaIs<Self, N>,
        {
            type Common = Self;
        }
        impl<A, B, const N: usize, Role> Meet<$formula<A, B>, Role> for Const<N>
        where
            Both: FormulaIs<$formula<A, B>, N>,
        {
            type Common = Self;
        }
        beside_a_name!([A: Dim, B: Dim] $formula<A, B>: NameIsFormula<N, $formula<A, B>>);
        formulas!(@ $formula: Sum Product Quotient);
    )*};
    (@ $formula:ident: $($other:ident)*) => {$(
        impl<A: Dim, B: Dim, C, D, Role> Meet<$other<C, D>, Role> for $formula<A, B>
        where
            Both: FormulasAgree<Self, $other<C, D>>,
        {
            type Common = Self;
        }
    )*};
}
formulas!(Sum Product Quotient);
