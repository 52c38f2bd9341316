//! What pools ask of their input's shape.

use core::ops::Add;

use typenum::{Gr, IsGreater, Sum, U2};

use super::layer::{Known, SizesFor};
use super::meet::{Given, Indices};
use super::named::ByName;
use super::number::{Answer, HasClass, No, ToAnswer, ToNumber, Yes};
use super::per_axis::{PerAxis, ResizeEach};
use super::planes::{Batch, Images, Plane, Planes, Swept};
use super::transposed::ForTransposed;
use super::window::ForPool;
use super::{Const, Dim, HasAxis, SameShape, Shape, Slid, Slide, assert};

/// A shape that a pool with windows `W` can take.
pub trait PoolInput<W>: Shape {
    /// The shape of the pool's output.
    type Out: Shape;
}

impl<S: Shape + Swept<W>, W: ForPool> PoolInput<W> for S {
    type Out = <S as Swept<W>>::Out<S::Channels>;
}

/// A shape that an unpool with windows `W` can take.
pub trait UnpoolInput<W>: Shape {
    /// The shape of the unpool's output.
    type Out: Shape;
}

impl<S: Shape + Swept<W>, W: ForTransposed> UnpoolInput<W> for S {
    type Out = <S as Swept<W>>::Out<S::Channels>;
}

/// The shape of pooled values whose indices may have the shape `I`.
pub trait Indexed<I>: Shape {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Shape + SameShape<I, Indices>, I: Shape> Indexed<I> for S {
    const CHECK: () = assert::same_shape(S::SIZES, I::SIZES);
}

/// A shape of `[batch,] channels` and `N` more axes.
pub trait GlobalPoolInput<const N: usize>: Shape {
    /// The shape without those axes.
    type Out: Shape;
}

impl<S: Shape, Input, B: Batch, C: Dim, P, const N: usize> GlobalPoolInput<N> for S
where
    Const<N>: HasClass<Class: Known<Then<S> = Input>>,
    Input: Planes<N, Parts = (B, C, P)>,
{
    type Out = B::With<C>;
}

/// A shape along whose axis `AXIS` a pool's window `W` can slide.
pub trait FeaturePoolInput<const AXIS: isize, W>: Shape {
    /// The shape of the pool's output.
    type Out: Shape;
}

impl<S: HasAxis<AXIS, Dim = D>, D: Slide<W>, W: ForPool, const AXIS: isize>
    FeaturePoolInput<AXIS, W> for S
{
    type Out = S::With<Slid<D, W>>;
}

/// A shape that a fractional pool with the kernel sizes `K` can reduce to the sizes `T`.
pub trait FractionalPoolInput<K, T>: Shape {
    /// The shape of the pool's output.
    type Out: Shape;
}

impl<S: Shape, K, T, Input, B: Batch, C: Dim, Before, After: Plane, Kernel, const N: usize>
    FractionalPoolInput<K, T> for S
where
    T: PerAxis<Count = Const<N>> + Known<Then<S> = Input>,
    T::Count: SizesFor<K, Checked = Kernel>,
    Input: Planes<N, Parts = (B, C, Before)>,
    Before: ResizeEach<T::Tuple, Out = After> + HasRoom<Kernel, After>,
{
    type Out = Images<B, C, After>;
}

/// Sizes in which `Count` kernels fit at different positions. Only `Const`s are compared.
pub trait HasRoom<Kernel, Count> {}

macro_rules! has_room {
    ($(($($size:ident $kernel:ident $count:ident),*))*) => {$(
        impl<$($size: Dim, $kernel: Dim, $count: Dim),*> HasRoom<($($kernel,)*), ($($count,)*)>
            for ($($size,)*)
        where
            $(($size::IsNumber, $kernel::IsNumber, $count::IsNumber): RoomCase<$size, $kernel, $count>,)*
        {
        }
    )*};
}
has_room!((X KX NX) (Y KY NY, X KX NX) (Z KZ NZ, Y KY NY, X KX NX));

#[diagnostic::on_unimplemented(
    message = "a fractional pool of the generic size `{Size}` needs a bound",
    note = "bound the input's shape by `FractionalPoolInput`"
)]
pub trait RoomCase<Size, Kernel, Count> {}
impl<Size, Kernel, Count, A, B> RoomCase<Size, Kernel, Count> for (No, A, B) {}
impl<Size, Kernel, Count, A, B> RoomCase<Size, Kernel, Count> for (ByName, A, B) {}
impl<Size, Kernel, Count, A> RoomCase<Size, Kernel, Count> for (Yes, No, A) {}
impl<Size, Kernel, Count> RoomCase<Size, Kernel, Count> for (Yes, Yes, ByName) {}
impl<Size, Kernel, Count> RoomCase<Size, Kernel, Count> for (Yes, Yes, No) {}
impl<Size, Kernel, Count> RoomCase<Size, Kernel, Count> for (Yes, Yes, Yes) where
    (Size, Kernel, Count): Compare<Fits: Suffices<Size, Kernel, Count>>
{
}

pub trait Compare {
    type Fits;
}
impl<Size: ToNumber, Kernel: ToNumber, Count: ToNumber, Needed> Compare for (Size, Kernel, Count)
where
    Kernel::Number: Add<Count::Number, Output = Needed>,
    Size::Number: Add<U2, Output: IsGreater<Needed, Output: ToAnswer>>,
{
    type Fits = Answer<Gr<Sum<Size::Number, U2>, Needed>>;
}

#[diagnostic::on_unimplemented(
    message = "`{Count}` kernels of size `{Kernel}` do not fit in an input of size `{Size}`"
)]
pub trait Suffices<Size, Kernel, Count> {}
impl<Size, Kernel, Count> Suffices<Size, Kernel, Count> for Yes {}
impl<const N: usize, const K: usize, const OUT: usize> Suffices<Const<N>, Const<K>, Const<OUT>>
    for No
where
    Given<N, K>: KernelsFit<N, K, OUT>,
{
}

/// Never implemented: it is asked for only when they do not fit.
#[diagnostic::on_unimplemented(
    message = "a fractional pool cannot fit {OUT} kernels of size {K} in an input of size {N}",
    label = "the input is too small here",
    note = "each kernel must start at a position of its own"
)]
pub trait KernelsFit<const N: usize, const K: usize, const OUT: usize> {}
