//! Dims with names.

use core::fmt::{self, Debug};
use core::hash::Hash;
use core::marker::PhantomData;

use super::number::{No, Yes};
use super::sealed::Sealed;
use super::{Const, Dim, Dyn, StaticDim};

/// A dim with the name `N` and the size `S`. [`dims!`](crate::dims) declares one.
///
/// It meets the same name, and [`Dyn`]. If its size is fixed, it also meets that number. A layer or an op that changes the
/// size keeps the name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Named<N, S = Dyn>(S, PhantomData<N>);

impl<N, S> Named<N, S> {
    /// The dim as a value.
    pub const fn new(size: S) -> Self {
        Self(size, PhantomData)
    }
}

impl<N, S: Default> Default for Named<N, S> {
    fn default() -> Self {
        Self::new(S::default())
    }
}

impl<N: Name, S: Dim> Debug for Named<N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", N::TEXT, self.0.size())
    }
}

/// What tells one name from another.
pub trait Name: Copy + Eq + Hash + Send + Sync + 'static {
    /// The name.
    const TEXT: &'static str;
    /// The bits of a hash of the text, in nested pairs. Traits can ask that two types are equal, but not that they differ.
    type Bits;
}

/// The `IsNumber` of a named dim: arithmetic goes to its size.
#[derive(Debug)]
pub struct ByName;

impl<N, S> Sealed for Named<N, S> {}
#[diagnostic::do_not_recommend]
impl<N: Name, S: StaticDim> StaticDim for Named<N, S> {}
#[diagnostic::do_not_recommend]
impl<N: Name, S: Dim> Dim for Named<N, S> {
    const SIZE: Option<usize> = S::SIZE;
    const NAME: Option<&'static str> = Some(N::TEXT);
    type IsNumber = ByName;
    type Unsized = Named<N>;

    fn size(self) -> usize {
        self.0.size()
    }

    fn from_size(size: usize) -> Option<Self> {
        S::from_size(size).map(Self::new)
    }
}

/// Whether two trees of bits are equal.
pub trait EqualBits<Other> {
    type Answer;
}
impl<A: EqualBits<C, Answer: And<B::Answer>>, B: EqualBits<D>, C, D> EqualBits<(C, D)> for (A, B) {
    type Answer = <A::Answer as And<B::Answer>>::Answer;
}

macro_rules! bits {
    ($($a:literal $b:literal $answer:ident,)*) => {$(
        impl EqualBits<Const<$b>> for Const<$a> {
            type Answer = $answer;
        }
    )*};
}
bits!(0 0 Yes, 0 1 No, 1 0 No, 1 1 Yes,);

pub trait And<Other> {
    type Answer;
}
impl<Other> And<Other> for Yes {
    type Answer = Other;
}
impl<Other> And<Other> for No {
    type Answer = No;
}

/// Whether the dim `D`, whose `IsNumber` is `Self`, has the name `N`.
#[diagnostic::on_unimplemented(
    message = "the compiler cannot tell whether the generic size `{D}` is named `{N}`",
    note = "give that axis a name too, or choose the axis by its number"
)]
pub trait IsCalled<D, N> {
    type Answer;
}
#[diagnostic::do_not_recommend]
impl<D, N> IsCalled<D, N> for (Yes,) {
    type Answer = No;
}
#[diagnostic::do_not_recommend]
impl<D, N> IsCalled<D, N> for (No,) {
    type Answer = No;
}
#[diagnostic::do_not_recommend]
impl<M: Name<Bits: EqualBits<N::Bits>>, S, N: Name> IsCalled<Named<M, S>, N> for (ByName,) {
    type Answer = <M::Bits as EqualBits<N::Bits>>::Answer;
}

/// Where the last of `names` that is `name` is, among those that `taken` has no bit for.
pub(crate) const fn position(names: &[Option<&str>], name: &str, taken: u8) -> Option<usize> {
    let mut axis = names.len();
    while axis > 0 {
        axis -= 1;
        if taken & 1 << axis == 0 && matches!(names[axis], Some(own) if is_same(own, name)) {
            return Some(axis);
        }
    }
    None
}

pub(crate) const fn is_same(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([x, rest @ ..], [y, others @ ..]) = (a, b)
        && *x == *y
    {
        (a, b) = (rest, others);
    }
    a.is_empty() && b.is_empty()
}

pub(crate) const fn are_one_name(a: Option<&str>, b: Option<&str>) -> bool {
    matches!((a, b), (Some(a), Some(b)) if is_same(a, b))
}
