//! Shapes that are a batch of matrices.

use super::meet::{Given, Rows, Sides, Stack};
use super::{Const, Dim, Meet, SameShape, Shape, assert};

/// A shape of two or more axes, whose last two are rows and columns.
pub trait Matrices: Shape {
    /// The axes before those.
    type Batch: Shape;
    /// The number of rows.
    type Rows: Dim;
    /// The number of columns.
    type Columns: Dim;
    /// The same batch of `R` × `C` matrices.
    type Of<R: Dim, C: Dim>: Shape;
    /// The same batch of vectors.
    type Vectors<N: Dim>: Shape;
}

impl<S, Checked: Cut, const RANK: usize> Matrices for S
where
    S: Shape<Rank = Const<RANK>>,
    Given<RANK, 2>: HasRowsAndColumns<RANK, Checked<S> = Checked>,
{
    type Batch = Checked::Batch;
    type Rows = Checked::Rows;
    type Columns = Checked::Columns;
    type Of<R: Dim, C: Dim> = Checked::Of<R, C>;
    type Vectors<N: Dim> = Checked::Vectors<N>;
}

#[diagnostic::on_unimplemented(
    message = "this needs a matrix, which has 2 axes, or a batch of them, but the tensor has {RANK}",
    label = "too few axes"
)]
pub trait HasRowsAndColumns<const RANK: usize> {
    type Checked<S>;
}

pub trait Cut {
    type Batch: Shape;
    type Rows: Dim;
    type Columns: Dim;
    type Of<R: Dim, C: Dim>: Shape;
    type Vectors<N: Dim>: Shape;
}

macro_rules! cuts {
    ($($rank:literal [$($batch:ident)*])*) => {$(
        #[diagnostic::do_not_recommend]
        impl HasRowsAndColumns<$rank> for Given<$rank, 2> {
            type Checked<S> = S;
        }
        impl<$($batch: Dim,)* Rows: Dim, Columns: Dim> Cut for ($($batch,)* Rows, Columns) {
            type Batch = ($($batch,)*);
            type Rows = Rows;
            type Columns = Columns;
            type Of<R: Dim, C: Dim> = ($($batch,)* R, C);
            type Vectors<N: Dim> = ($($batch,)* N,);
        }
    )*};
}
cuts!(2 [] 3 [A0] 4 [A0 A1] 5 [A0 A1 A2] 6 [A0 A1 A2 A3]);

/// [`Matrices`] with as many rows as columns.
pub trait Square: Matrices {
    #[doc(hidden)]
    const CHECK: ();
}

impl<S: Matrices<Rows: Meet<S::Columns, Sides>>> Square for S {
    const CHECK: () = assert::same_size(S::Rows::SIZE, S::Columns::SIZE);
}

/// [`Matrices`] whose rows are as long as those of `Other`, in an equal batch.
pub trait PairRows<Other>: Shape {
    /// The batch of matrices with a row for each row of this shape, and a column for each of `Other`.
    type Out: Shape;
}

impl<S: Matrices, T: Matrices> PairRows<T> for S
where
    S::Batch: SameShape<T::Batch, Stack>,
    S::Columns: Meet<T::Columns, Rows>,
{
    type Out = S::Of<S::Rows, T::Rows>;
}
