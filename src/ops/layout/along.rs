//! Ops along an axis that is chosen by its name.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use crate::methods::{GatherAlong, Masked, SelectAlong};
use crate::nn::loss::CrossEntropy;
use crate::shape::{
    self, Axis, Chunk, ConcatShapes, Const, Dim, HasAxis, HasName, LabeledAlong, MoveAxis, Name,
    Named, Shape,
};
use crate::{
    Concat, Correction, Element, Float, Inexact, Number, Operand, Ordered, SortOrder, Tensor,
};

/// A tensor and its axis `A`, from [`Tensor::along`]. Each method is the tensor's own along that axis.
#[derive(Debug)]
pub struct Along<'a, S: Shape, E: Element, A> {
    tensor: &'a Tensor<S, E>,
    axis: PhantomData<A>,
}

/// Values, and where they were.
type WithIndices<S, E> = (Tensor<S, E>, Tensor<S, i64>);
type Chunks<S, E, const COUNT: usize> = [Tensor<S, E>; COUNT];

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Chooses the axis that has the name of the dim `D`, for the next op.
    ///
    /// Wherever an op takes a list of [axes](crate::axes), names will do too.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// dims!(Batch, Time);
    /// let x = Tensor::<s![Batch, Time, 8]>::ones_shaped((Batch(2), Time(5), Const));
    /// let pooled: Tensor<s![Batch, 8]> = x.along::<Time>().mean();
    /// let recent: Tensor<s![Batch, Time, 8]> = x.along::<Time>().slice(2..);
    /// assert_eq!(recent.along::<Time>().size(), 3);
    /// ```
    pub fn along<D>(&self) -> Along<'_, S, E, S::Axis>
    where
        S: HasName<D>,
    {
        Along { tensor: self, axis: PhantomData }
    }
}

macro_rules! forwarded {
    ($($method:ident = $own:ident [$($generics:tt)*] [$($extra:tt)*] ($($name:ident: $type:ty),*) -> $out:ty where [$($bound:tt)*];)*) => {$(
        #[doc = concat!("The tensor's `", stringify!($own), "`.")]
        #[track_caller]
        pub fn $method<$($generics)*>(self, $($name: $type),*) -> $out where $($bound)* {
            self.tensor.$own::<AXIS, $($extra)*>($($name),*)
        }
    )*};
}

type Resized<S, E, N, Z, const AXIS: isize> = Tensor<<S as HasAxis<AXIS>>::With<Named<N, Z>>, E>;

impl<S, E: Element, N: Name, Z: Dim, const AXIS: isize> Along<'_, S, E, Axis<AXIS>>
where
    S: HasAxis<AXIS, Dim = Named<N, Z>>,
{
    forwarded! {
        size = size [] [] () -> usize where [];
        sum = sum_axis [] [] () -> Tensor<S::Without, E> where [E: Number];
        prod = prod_axis [] [] () -> Tensor<S::Without, E> where [E: Ordered];
        mean = mean_axis [] [] () -> Tensor<S::Without, E> where [E: Inexact];
        max = max_axis [] [] () -> Tensor<S::Without, E> where [E: Ordered];
        min = min_axis [] [] () -> Tensor<S::Without, E> where [E: Ordered];
        argmax = argmax_axis [] [] () -> Tensor<S::Without, i64> where [E: Ordered];
        argmin = argmin_axis [] [] () -> Tensor<S::Without, i64> where [E: Ordered];
        var = var_axis [] [] (correction: Correction) -> Tensor<S::Without, E> where [E: Float];
        std = std_axis [] [] (correction: Correction) -> Tensor<S::Without, E> where [E: Float];
        norm = norm_axis [] [] (p: f64) -> Tensor<S::Without, E> where [E: Float];
        log_sum_exp = log_sum_exp_axis [] [] () -> Tensor<S::Without, E> where [E: Float];
        softmax = softmax [] [] () -> Tensor<S, E> where [E: Float];
        log_softmax = log_softmax [] [] () -> Tensor<S, E> where [E: Float];
        masked_softmax = masked_softmax [] [] (mask: impl Operand<Tensor<S, bool>>) -> Tensor<S, E> where [E: Float];
        masked_average = masked_average [] [] (mask: impl Operand<Tensor<S, bool>>) -> Tensor<S::Without, E> where [E: Float];
        normalize = normalize [] [] (p: f64, eps: f64) -> Tensor<S, E> where [E: Float];
        cumsum = cumsum [] [] () -> Tensor<S, E> where [E: Ordered];
        sort = sort [] [] (order: SortOrder) -> (Tensor<S, E>, Tensor<S, i64>) where [E: Ordered];
        argsort = argsort [] [] (order: SortOrder) -> Tensor<S, i64> where [E: Ordered];
        topk = topk [const K: usize] [K] () -> WithIndices<S::With<Const<K>>, E> where [E: Ordered];
        flip = flip [] [] () -> Tensor<S, E> where [];
        roll = roll [] [] (shift: isize) -> Tensor<S, E> where [];
        select = select [] [] (index: usize) -> Tensor<S::Without, E> where [];
        select_last = select_last [] [] () -> Tensor<S::Without, E> where [];
        unbind = unbind [] [] () -> Vec<Tensor<S::Without, E>> where [];
        chunk = chunk [const COUNT: usize] [COUNT] () -> Chunks<S::With<<Named<N, Z> as Chunk<COUNT>>::Out>, E, COUNT> where [Named<N, Z>: Chunk<COUNT>];
        move_to = move_axis [const TO: isize] [TO] () -> Tensor<<S as MoveAxis<AXIS, TO>>::Out, E> where [S: MoveAxis<AXIS, TO>];
        gather = gather [T: Shape] [] (indices: &Tensor<T, i64>) -> Tensor<T, E> where [S: shape::Gather<AXIS, T>];
        pick = pick [T: Shape] [] (indices: &Tensor<T, i64>) -> Tensor<T, E> where [S::Without: shape::Addresses<T>];
        index_select = index_select [M: Dim] [] (indices: &Tensor<(M,), i64>) -> Tensor<S::With<M>, E> where [];
    }

    /// The axis's dim, as a value.
    pub fn dim(self) -> Named<N, Z> {
        Dim::from_size(self.size()).expect("a tensor has the shape of its type")
    }

    /// The tensor's `slice`, which keeps the name.
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Resized<S, E, N, shape::Dyn, AXIS> {
        Tensor::from_raw(self.tensor.slice::<AXIS>(range).into_raw())
    }

    /// The tensor's `narrow`, which keeps the name.
    #[track_caller]
    pub fn narrow<const LEN: usize>(self, start: usize) -> Resized<S, E, N, Const<LEN>, AXIS> {
        Tensor::from_raw(self.tensor.narrow::<AXIS, LEN>(start).into_raw())
    }

    /// The tensor with this axis as the dim `D`, which may have another name.
    #[track_caller]
    pub fn rename<D: Dim>(self) -> Tensor<S::With<D>, E> {
        self.tensor.clone().fit()
    }

    /// The tensor, and then `other`.
    #[track_caller]
    pub fn concat<T: Shape>(
        self,
        other: &Tensor<T, E>,
    ) -> Tensor<<(S, T) as ConcatShapes<AXIS>>::Out, E>
    where
        (S, T): ConcatShapes<AXIS>,
    {
        (self.tensor, other).concat::<AXIS>()
    }

    /// [`cross_entropy`](crate::nn::cross_entropy), with the tensor as the scores and this axis as the classes.
    #[track_caller]
    pub fn cross_entropy<L: Shape>(self, labels: &Tensor<L, i64>) -> Tensor<(), E>
    where
        S: LabeledAlong<AXIS, L>,
        E: Float,
    {
        CrossEntropy::new().with_class_axis::<AXIS>().of(self.tensor, labels).mean()
    }
}
