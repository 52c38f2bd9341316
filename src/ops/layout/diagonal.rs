//! Diagonals and triangles of matrices, which are the last two axes.
//!
//! An `offset` of 0 is the main diagonal, and a positive one lies above it.

use crate::shape::{AxisList, Dyn, Followed, HasAxes, HasAxis, Matrices, Shape, Square, Unsqueeze};
use crate::tensor::Axes;
use crate::{DynTensor, Element, Number, Result, Tensor};

impl<E: Element> DynTensor<E> {
    /// The batch, and the rows and columns of each matrix.
    pub(crate) fn matrices(&self, op: &'static str) -> Result<(Axes, [usize; 2])> {
        match self.sizes().split_last_chunk() {
            Some((batch, &matrix)) => Ok((batch.iter().copied().collect(), matrix)),
            None => self.raw.refuse(op, "it must have at least two axes"),
        }
    }

    /// Zeros wherever the column less the row is not one to `keep`.
    fn triangle(&self, op: &'static str, keep: impl Fn(isize) -> bool) -> Result<Self> {
        let (_, [rows, columns]) = self.matrices(op)?;
        let mask = DynTensor::from_fn(&[rows, columns], |at| {
            keep((at % columns) as isize - (at / columns) as isize)
        })?;
        mask.broadcast(self.sizes())?.choose(self, E::default())
    }

    /// As [`Tensor::tril`].
    ///
    /// # Errors
    /// If it has under two axes.
    pub fn tril(&self, offset: isize) -> Result<Self> {
        self.triangle("tril", |diagonal| diagonal <= offset)
    }

    /// As [`Tensor::triu`].
    ///
    /// # Errors
    /// If it has under two axes.
    pub fn triu(&self, offset: isize) -> Result<Self> {
        self.triangle("triu", |diagonal| diagonal >= offset)
    }

    /// As [`Tensor::diagonal_at`].
    ///
    /// # Errors
    /// If it has under two axes.
    pub fn diagonal_at(&self, offset: isize) -> Result<Self> {
        let (batch, [rows, columns]) = self.matrices("diagonal")?;
        let (row, column) = (offset.min(0).unsigned_abs(), offset.max(0).unsigned_abs());
        let (start, span) = match rows.saturating_sub(row).min(columns.saturating_sub(column)) {
            0 => (0, 0),
            len => (row * columns + column, (len - 1) * (columns + 1) + 1),
        };
        self.reshape(&batch.followed_by(&[rows * columns]))?
            .narrow(-1, start, span)?
            .step_by(-1, columns + 1)
    }

    /// The main diagonal of each matrix, which need not be square.
    ///
    /// # Errors
    /// If it has under two axes.
    pub fn diagonal(&self) -> Result<Self> {
        self.diagonal_at(0)
    }

    /// As [`Tensor::diagonal_axes`], for axes of any sizes.
    ///
    /// # Errors
    /// Unless `axes` are two different ones.
    pub fn diagonal_axes(&self, axes: &[isize]) -> Result<Self> {
        self.diagonal_axes_at(axes, 0)
    }

    /// As [`Tensor::diagonal_axes_at`].
    ///
    /// # Errors
    /// Unless `axes` are two different ones.
    pub fn diagonal_axes_at(&self, axes: &[isize], offset: isize) -> Result<Self> {
        let axes = self.raw.axes("diagonal", axes)?;
        if axes.len() != 2 {
            return self.raw.refuse("diagonal", "it needs two axes: the rows and the columns");
        }
        self.permute(&axes.others(self.rank()).followed_by(&axes).signed())?.diagonal_at(offset)
    }

    /// As [`Tensor::diag_at`].
    ///
    /// # Errors
    /// If it has no axes or six, or the result does not fit in memory.
    pub fn diag_at(&self, offset: isize) -> Result<Self> {
        let last = self.raw.axis("diag", -1)?;
        let size = self.sizes()[last].saturating_add(offset.unsigned_abs());
        let sizes = Axes::new("diag", &[&self.sizes()[..last], &[size, size]].concat())?;
        crate::tensor::Array::check_room(E::DTYPE, sizes)?;
        let start = offset.unsigned_abs() * if offset < 0 { size } else { 1 };
        self.through(|x| x.spaced(last, start, size + 1, size * size)?.reshape(&sizes))
    }

    /// As [`Tensor::diag`].
    ///
    /// # Errors
    /// As for [`diag_at`](Self::diag_at).
    pub fn diag(&self) -> Result<Self> {
        self.diag_at(0)
    }

    /// As [`Tensor::trace`].
    ///
    /// # Errors
    /// If it has under two axes.
    pub fn trace(&self) -> Result<Self>
    where
        E: Number,
    {
        self.composing("trace", &[], || self.diagonal()?.sum_axis(-1))
    }
}

type Side<S, L> = <<S as HasAxes<L>>::Picked as Matrices>::Rows;
type Beside<S, L, D> = <<S as HasAxes<L>>::Without as Followed<(D,)>>::Out;

impl<S: Shape, E: Element> Tensor<S, E> {
    /// Each matrix with zeros above the diagonal `offset`: 0 is the main one, and 1 is above it.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2], [3, 4]]).tril(0).to_array(), [[1, 0], [3, 4]]);
    /// ```
    #[track_caller]
    pub fn tril(&self, offset: isize) -> Self
    where
        S: Matrices,
    {
        Self::of(self.as_dyn().tril(offset))
    }

    /// Each matrix with zeros below the diagonal `offset`: 0 is the main one, and 1 is above it.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2], [3, 4]]).triu(1).to_array(), [[0, 2], [0, 0]]);
    /// ```
    #[track_caller]
    pub fn triu(&self, offset: isize) -> Self
    where
        S: Matrices,
    {
        Self::of(self.as_dyn().triu(offset))
    }

    /// The main diagonal of each square matrix.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2], [3, 4]]).diagonal().to_array(), [1, 4]);
    /// ```
    ///
    /// # Panics
    /// If one side is static, and the other is `Dyn` and shorter.
    #[track_caller]
    pub fn diagonal(&self) -> Tensor<S::Vectors<S::Rows>, E>
    where
        S: Square,
    {
        let () = S::CHECK;
        Tensor::of(self.as_dyn().diagonal())
    }

    /// The diagonal `offset` of each matrix: 0 is the main one, and 1 is above it.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2, 3], [4, 5, 6]]).diagonal_at(1).to_vec(), [2, 6]);
    /// ```
    #[track_caller]
    pub fn diagonal_at(&self, offset: isize) -> Tensor<S::Vectors<Dyn>, E>
    where
        S: Matrices,
    {
        Tensor::of(self.as_dyn().diagonal_at(offset))
    }

    /// [`diagonal`](Self::diagonal) with the two [axes](crate::axes) `L` as rows and columns. It
    /// follows the other axes.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let _: Tensor<s![5, 3]> = Tensor::<s![3, 5, 3]>::zeros().diagonal_axes::<axes![0, 2]>();
    /// ```
    ///
    /// # Panics
    /// If one side is static, and the other is `Dyn` and shorter.
    #[track_caller]
    pub fn diagonal_axes<L: AxisList>(&self) -> Tensor<Beside<S, L, Side<S, L>>, E>
    where
        S: HasAxes<L, Picked: Square<Batch = ()>>,
        S::Without: Followed<(Side<S, L>,)>,
    {
        let () = S::Picked::CHECK;
        Tensor::of(self.as_dyn().diagonal_axes(L::numbers::<S>().as_ref()))
    }

    /// [`diagonal_at`](Self::diagonal_at) with the two [axes](crate::axes) `L` as rows and columns.
    #[track_caller]
    pub fn diagonal_axes_at<L: AxisList>(&self, offset: isize) -> Tensor<Beside<S, L, Dyn>, E>
    where
        S: HasAxes<L, Picked: Matrices<Batch = ()>, Without: Followed<(Dyn,)>>,
    {
        Tensor::of(self.as_dyn().diagonal_axes_at(L::numbers::<S>().as_ref(), offset))
    }

    /// For each vector along the last axis, the matrix that has it as its diagonal.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([1_i64, 2]).diag().to_array(), [[1, 0], [0, 2]]);
    /// ```
    #[track_caller]
    #[doc(alias = "diag_embed")]
    pub fn diag(&self) -> Tensor<S::Grown<S::Dim>, E>
    where
        S: HasAxis<-1> + Unsqueeze<-1>,
    {
        Tensor::of(self.as_dyn().diag())
    }

    /// [`diag`](Self::diag), on the diagonal `offset` of a larger matrix.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([7_i64]).diag_at(-1).to_vec(), [0, 0, 7, 0]);
    /// ```
    #[track_caller]
    pub fn diag_at(&self, offset: isize) -> Tensor<<S::With<Dyn> as Unsqueeze<-1>>::Grown<Dyn>, E>
    where
        S: HasAxis<-1, With<Dyn>: Unsqueeze<-1>>,
    {
        Tensor::of(self.as_dyn().diag_at(offset))
    }

    /// The sum of each matrix's main diagonal.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1_i64, 2], [3, 4]]).trace().item(), 5);
    /// ```
    #[track_caller]
    pub fn trace(&self) -> Tensor<S::Batch, E>
    where
        S: Matrices,
        E: Number,
    {
        Tensor::of(self.as_dyn().trace())
    }
}
