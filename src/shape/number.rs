//! From dims to typenum's numbers and back, so that no user ever reads a `UInt<..>`.
//!
//! rustc prints every step between a failed bound and the user's code. So no bound that can fail
//! has a typenum type in it: a comparison is first turned into `Yes` or `No`.

use core::ops::{Add, Div, Mul, Rem};

use typenum::{B0, B1, Mod, Prod, Quot, U1000, UInt, UTerm};

use super::{Const, Dim, Dyn, Wide};

#[derive(Debug)]
pub struct Yes;
#[derive(Debug)]
pub struct No;

pub trait ToAnswer {
    type Answer;
}
impl ToAnswer for B1 {
    type Answer = Yes;
}
impl ToAnswer for B0 {
    type Answer = No;
}
pub type Answer<Bit> = <Bit as ToAnswer>::Answer;

#[diagnostic::on_unimplemented(
    message = "the compiler cannot do arithmetic on the size `{Self}`",
    note = "if it is generic, add the bound that is named below to your function or impl",
    note = "if it is a large constant such as 44098, `.fit()` the tensor to `Dyn` there, or to `Wide<44, 98>`"
)]
pub trait Tabled {
    type Number;
    /// The sizes 2N and 2N + 1, each a `Const` or `PastTable`.
    type Next;
}
#[derive(Debug)]
pub struct PastTable;
shapewise_macros::size_table!();

pub trait ToNumber {
    type Number;
}
impl<const N: usize> ToNumber for Const<N>
where
    Self: Tabled,
{
    type Number = <Self as Tabled>::Number;
}
impl<const T: usize, const R: usize> ToNumber for Wide<T, R>
where
    Const<T>: ToNumber<Number: Mul<U1000, Output: Add<Of<R>>>>,
    Const<R>: ToNumber,
{
    type Number = typenum::Sum<Prod<Of<T>, U1000>, Of<R>>;
}
pub type Of<const N: usize> = <Const<N> as ToNumber>::Number;

/// Finds a number's `Const`, or `PastTable`, one binary digit at a time.
pub trait LookUp {
    type Entry;
}
impl LookUp for UTerm {
    type Entry = Const<0>;
}
impl<High: LookUp<Entry: Append<Bit>>, Bit> LookUp for UInt<High, Bit> {
    type Entry = <High::Entry as Append<Bit>>::Entry;
}

pub trait Append<Bit> {
    type Entry;
}
impl<Bit> Append<Bit> for PastTable {
    type Entry = Self;
}
impl<const N: usize, Even, Odd> Append<B0> for Const<N>
where
    Self: Tabled<Next = (Even, Odd)>,
{
    type Entry = Even;
}
impl<const N: usize, Even, Odd> Append<B1> for Const<N>
where
    Self: Tabled<Next = (Even, Odd)>,
{
    type Entry = Odd;
}

/// A computed number's spelling: `Const` if the table has it, else `Wide`, else `Dyn`.
pub trait ToDim {
    type Dim: Dim;
}
impl<N: LookUp<Entry: Spell<N>>> ToDim for N {
    type Dim = <N::Entry as Spell<N>>::Dim;
}
pub type Spelled<N> = <N as ToDim>::Dim;

pub trait Spell<N> {
    type Dim: Dim;
}
impl<N, const SIZE: usize> Spell<N> for Const<SIZE> {
    type Dim = Self;
}
impl<N: Div<U1000> + Rem<U1000>, Thousands, Rest> Spell<N> for PastTable
where
    Quot<N, U1000>: LookUp<Entry = Thousands>,
    Mod<N, U1000>: LookUp<Entry = Rest>,
    Thousands: Widen<Rest>,
{
    type Dim = Thousands::Dim;
}

pub trait Widen<Rest> {
    type Dim: Dim;
}
impl<const T: usize, const R: usize> Widen<Const<R>> for Const<T> {
    type Dim = Wide<T, R>;
}
impl<Rest> Widen<Rest> for PastTable {
    type Dim = Dyn;
}

#[derive(Debug)]
pub struct Zero;
#[derive(Debug)]
pub struct One;
#[derive(Debug)]
pub struct Several;

/// Tells apart the numbers that need no arithmetic, or allow none.
pub trait Classify {
    type Class;
}
impl Classify for UTerm {
    type Class = Zero;
}
impl Classify for UInt<UTerm, B1> {
    type Class = One;
}
impl<High, Bit, Last> Classify for UInt<UInt<High, Bit>, Last> {
    type Class = Several;
}

pub trait HasClass {
    type Class;
}
impl<const N: usize> HasClass for Const<N>
where
    Self: ToNumber<Number: Classify>,
{
    type Class = <Of<N> as Classify>::Class;
}
pub type ClassOf<const N: usize> = <Const<N> as HasClass>::Class;
