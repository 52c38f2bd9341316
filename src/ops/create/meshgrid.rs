//! All pairs of items, laid out on two axes.

use shapewise_macros::extension;

use crate::error::or_panic;
use crate::shape::{Doubled, HasAxis, Meet, Pairs, Shape, Unsqueeze};
use crate::tensor::Axes;
use crate::{DynTensor, Element, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// As [`Tensor::meshgrid`].
    ///
    /// # Errors
    /// If one has no such axis, or has six.
    pub fn meshgrid(&self, axis: isize, other: &Self) -> Result<(Self, Self)> {
        self.composing("meshgrid", &[other.sizes()], || {
            let (own, theirs) =
                (self.raw.axis("meshgrid", axis)?, other.raw.axis("meshgrid", axis)?);
            let rows = self.broadcast_axis(own as isize + 1, other.sizes()[theirs])?;
            Ok((rows, other.broadcast_axis(theirs as isize, self.sizes()[own])?))
        })
    }

    /// As [`Tensor::meshgrid_exclude_self`].
    ///
    /// # Errors
    /// Unless `rows` and `columns` are two axes of one size.
    pub fn meshgrid_exclude_self(&self, rows: isize, columns: isize) -> Result<Self> {
        const OP: &str = "meshgrid_exclude_self";
        let grid = self.raw.axes(OP, &[rows, columns])?;
        let (size, others) = (self.sizes()[grid[0]], self.sizes()[grid[0]].saturating_sub(1));
        if self.sizes()[grid[1]] != size {
            return self
                .raw
                .refuse(OP, format!("the axes {rows} and {columns} must have one size"));
        }
        let order = grid.followed_by(&grid.others(self.rank()));
        let (there, back) = (order.signed(), Axes::ranking(&order).signed());

        let sizes = self.raw.sizes().pick(&order);
        let flat = self.permute(&there)?.reshape(&sizes.without(0).with(0, size * size))?;
        // Between two elements of the diagonal lie `size` others.
        let places = DynTensor::from_fn(&[size * others], |at| (at + at / size + 1) as i64)?;
        flat.index_select(0, &places)?.reshape(&sizes.with(1, others))?.permute(&back)
    }
}

impl DynTensor<bool> {
    /// As [`Tensor::mask_meshgrid`].
    ///
    /// # Errors
    /// If it has no axes, or six.
    pub fn mask_meshgrid(&self) -> Result<Self> {
        self.composing("mask_meshgrid", &[], || {
            self.meshgrid(-1, self).and_then(|(rows, columns)| rows & columns)
        })
    }
}

type Grid<S, const AXIS: isize, Rows, Columns, E> = Tensor<
    <S as Doubled<AXIS, <Rows as HasAxis<AXIS>>::Dim, <Columns as HasAxis<AXIS>>::Dim>>::Out,
    E,
>;
type Fewer<S, const AXIS: isize> =
    <S as HasAxis<AXIS>>::With<<<S as HasAxis<AXIS>>::Dim as Pairs>::Others>;

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Drops the diagonal of the grid on the axes `ROWS` and `COLUMNS`: `N × N` becomes `N × (N - 1)`.
    ///
    /// ```
    /// let grid = shapewise::Tensor::from([[1_i64, 2, 3], [4, 5, 6], [7, 8, 9]]);
    /// assert_eq!(grid.meshgrid_exclude_self::<0, 1>().to_array(), [[2, 3], [4, 6], [7, 8]]);
    /// ```
    ///
    /// # Panics
    /// If the two are the same axis, or `Dyn` sizes differ.
    #[track_caller]
    pub fn meshgrid_exclude_self<const ROWS: isize, const COLUMNS: isize>(
        &self,
    ) -> Tensor<Fewer<S, COLUMNS>, E>
    where
        S: HasAxis<ROWS, Dim: Meet<<S as HasAxis<COLUMNS>>::Dim>> + HasAxis<COLUMNS, Dim: Pairs>,
    {
        Tensor::of(self.as_dyn().meshgrid_exclude_self(ROWS, COLUMNS))
    }
}

impl<S: Shape> Tensor<S, bool> {
    /// For each pair of positions along the last axis, whether both are true.
    ///
    /// ```
    /// let both = shapewise::Tensor::from([true, false]).mask_meshgrid();
    /// assert_eq!(both.to_array(), [[true, false], [false, false]]);
    /// ```
    #[track_caller]
    pub fn mask_meshgrid(&self) -> Tensor<S::Grown<S::Dim>, bool>
    where
        S: HasAxis<-1> + Unsqueeze<-1>,
    {
        Tensor::of(self.as_dyn().mask_meshgrid())
    }
}

/// A tensor's `meshgrid` with one of the shape `T`.
#[extension(Meshgrid)]
impl<S: Shape, E: Element, T> Tensor<S, E> {
    /// Pairs each of this tensor's `N` items along `AXIS` with each of `other`'s `M`. In both
    /// results, which are views, that axis has become two: `N` and `M`.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let (rows, columns) = Tensor::from([1_i64, 2]).meshgrid::<0>(&Tensor::from([7, 8, 9]));
    /// assert_eq!((rows.to_array(), columns.to_array()), ([[1; 3], [2; 3]], [[7, 8, 9]; 2]));
    /// ```
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "it shows both results")]
    fn meshgrid<const AXIS: isize>(
        &self,
        other: &Tensor<T, E>,
    ) -> (Grid<S, AXIS, S, T, E>, Grid<T, AXIS, S, T, E>)
    where
        S: HasAxis<AXIS> + Doubled<AXIS, S::Dim, T::Dim>,
        T: HasAxis<AXIS> + Doubled<AXIS, S::Dim, T::Dim>,
    {
        let (rows, columns) = or_panic(self.as_dyn().meshgrid(AXIS, other.as_dyn()));
        (Tensor::of(Ok(rows)), Tensor::of(Ok(columns)))
    }
}
