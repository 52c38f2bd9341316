//! The distinct elements, or items of an axis.

use crate::error::or_panic;
use crate::kernels::reduce::sort::Keyed;
use crate::shape::{Dyn, HasAxis, Shape};
use crate::tensor::{Array, ranking, with_ordered};
use crate::{DynTensor, Ordered, Result, Tensor};

/// What `unique` finds: tensors for a [`Tensor`], and `DynTensor`s for a [`DynTensor`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique<Values, Inverse, Counts> {
    /// The distinct ones, in ascending order. Each has the gradient of its first occurrence.
    pub values: Values,
    /// For each of the original ones, its position in `values`.
    pub inverse: Inverse,
    /// How often each of `values` occurs.
    pub counts: Counts,
}

type Found<E> = Unique<DynTensor<E>, DynTensor<i64>, DynTensor<i64>>;
type Typed<Values, Inverse, E> =
    Unique<Tensor<Values, E>, Tensor<Inverse, i64>, Tensor<(Dyn,), i64>>;

/// For the items of the first axis: where each distinct one first is, the inverse, and the counts.
fn group(items: &Array) -> Result<[Vec<i64>; 3]> {
    let (items, [_, count, len]) = (items.contiguous()?, items.sizes().around(0));
    Array::check_room(crate::DType::I64, [4, count].into_iter().collect())?;
    let keys: Vec<(i64, bool)> = with_ordered!(items.dtype(), |T| items
        .dense::<T>()
        .iter()
        .map(|x| (x.key(), x.partial_cmp(x).is_none()))
        .collect());
    let item = |index: usize| &keys[index * len..][..len];
    let order = ranking(count, item);
    let is_same =
        |&a: &usize, &b: &usize| item(a) == item(b) && !item(a).iter().any(|&(_, is_nan)| is_nan);
    let (mut firsts, mut inverse, mut counts) = (Vec::new(), vec![0; count], Vec::new());
    for (place, equals) in (0..).zip(order.chunk_by(is_same)) {
        equals.iter().for_each(|&index| inverse[index] = place);
        firsts.push(equals[0] as i64);
        counts.push(equals.len() as i64);
    }
    Ok([firsts, inverse, counts])
}

impl<E: Ordered> DynTensor<E> {
    /// As [`Tensor::unique`].
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn unique(&self) -> Result<Found<E>> {
        let flat = self.flatten()?.unique_axis(0)?;
        Ok(Unique { inverse: flat.inverse.reshape(self.sizes())?, ..flat })
    }

    /// As [`Tensor::unique_axis`].
    ///
    /// # Errors
    /// If there is no such axis.
    pub fn unique_axis(&self, axis: isize) -> Result<Found<E>> {
        self.raw.axis("unique", axis)?;
        let lists = group(self.move_axis(axis, 0)?.raw.read("unique"))?;
        let [firsts, inverse, counts] = lists.map(|list| DynTensor::from_vec(&[list.len()], list));
        Ok(Unique {
            values: self.index_select(axis, &firsts?)?,
            inverse: inverse?,
            counts: counts?,
        })
    }
}

#[track_caller]
fn typed<Values: Shape, Inverse: Shape, E: Ordered>(
    found: Result<Found<E>>,
) -> Typed<Values, Inverse, E> {
    let Unique { values, inverse, counts } = or_panic(found);
    Unique {
        values: Tensor::of(Ok(values)),
        inverse: Tensor::of(Ok(inverse)),
        counts: Tensor::of(Ok(counts)),
    }
}

impl<S: Shape, E: Ordered> Tensor<S, E> {
    /// The distinct elements, with where each element is among them. Every NaN is distinct.
    ///
    /// ```
    /// let found = shapewise::Tensor::from([7_i64, 2, 7]).unique();
    /// assert_eq!((found.values.to_vec(), found.counts.to_vec()), (vec![2, 7], vec![1, 2]));
    /// assert_eq!(found.inverse.to_vec(), [1, 0, 1]);
    /// ```
    #[track_caller]
    pub fn unique(&self) -> Typed<(Dyn,), S, E> {
        typed(self.as_dyn().unique())
    }

    /// [`unique`](Self::unique) for whole items along `AXIS`, such as rows.
    ///
    /// ```
    /// let found = shapewise::Tensor::from([[1_i64, 2], [0, 5], [1, 2]]).unique_axis::<0>();
    /// assert_eq!(found.values.to_vec(), [0, 5, 1, 2]);
    /// ```
    #[track_caller]
    pub fn unique_axis<const AXIS: isize>(&self) -> Typed<S::With<Dyn>, (S::Dim,), E>
    where
        S: HasAxis<AXIS>,
    {
        typed(self.as_dyn().unique_axis(AXIS))
    }
}
