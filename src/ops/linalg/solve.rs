//! Linear systems and inverses.

use faer::MatRef;
use faer::linalg::solvers::{PartialPivLu, Solve as _};

use super::{Batch, write_by_rows};
use crate::shape::{MatMul, Shape, Square};
use crate::tensor::{Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced};
use crate::{DynTensor, Float, Result, Tensor};

/// `a⁻¹ b`, for equal batches of matrices. It holds the name of the op that the user called.
#[derive(Clone, Copy, Debug)]
struct Solve(&'static str);

/// The factors of a finite matrix, unless a pivot is nothing but rounding.
pub(super) fn factors(matrix: MatRef<'_, f64>) -> Option<PartialPivLu<f64>> {
    let (lu, size) = (matrix.partial_piv_lu(), matrix.nrows());
    // Against the terms that cancelled, not the largest element: a badly scaled matrix is still regular.
    let is_noise = |k: usize| {
        let cancelled: f64 = (0..k).map(|j| (lu.L()[(k, j)] * lu.U()[(j, k)]).abs()).sum();
        lu.U()[(k, k)].abs() <= size as f64 * f64::EPSILON * cancelled
    };
    if matrix.is_all_finite() && (0..size).any(is_noise) { None } else { Some(lu) }
}

impl Function for Solve {
    fn name(&self) -> &'static str {
        self.0
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (a, b, sizes) = (Batch::new(&inputs[0])?, Batch::new(&inputs[1])?, inputs[1].sizes());
        a.map(self.0, &sizes[sizes.len() - 2..], inputs[0].dtype(), |index, out| {
            write_by_rows(
                factors(a.matrix(index)).ok_or("is singular")?.solve(b.matrix(index)).as_ref(),
                out,
            );
            Ok(())
        })
    }

    fn keeps(&self) -> Keeps {
        Keeps::Both
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        let for_b = pass.input(0).adjoint()?.solve(self.0, g)?;
        pass.give(0, |pass| for_b.clone().matmul(pass.output().adjoint()?)?.negate())?;
        pass.give(1, |_| Ok(for_b))
    }
}

impl RawTensor {
    /// Both are equal batches of matrices.
    pub(super) fn solve(self, op: &'static str, b: Self) -> Result<Self> {
        if !self.dtype().is_complex() {
            return Self::apply(Solve(op), [self, b]);
        }
        // As a real system of twice the size.
        let (size, [re, im]) = (self.sizes()[self.rank() - 1], self.parts()?);
        let upper = Self::concat(vec![re.clone(), im.clone().negate()?], -1)?;
        let doubled = Self::concat(vec![upper, Self::concat(vec![im, re], -1)?], -2)?;
        let x = doubled.solve(op, Self::concat(b.parts()?.into(), -2)?)?;
        Self::from_parts(x.clone().narrow(op, -2, 0, size)?, x.narrow(op, -2, size, size)?)
    }

    pub(super) fn inverse(self, op: &'static str) -> Result<Self> {
        let size = self.sizes()[self.rank() - 1];
        let identity =
            DynTensor::<bool>::eye(size, size)?.raw.cast(self.dtype())?.broadcast(&self.sizes())?;
        self.solve(op, identity)
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::inverse`].
    ///
    /// # Errors
    /// If the matrices are not square, or one is singular.
    pub fn inverse(&self) -> Result<Self> {
        self.squares("inverse")?;
        self.through(|x| x.inverse("inverse"))
    }

    /// As [`Tensor::solve`]. The batches broadcast.
    ///
    /// # Errors
    /// If the matrices are not square, one is singular, or the shapes do not fit.
    pub fn solve(&self, b: &Self) -> Result<Self> {
        self.composing("solve", &[b.sizes()], || {
            let (_, size) = self.squares("solve")?;
            let matrix = if b.rank() == 1 { b.unsqueeze(1)? } else { b.clone() };
            let (_, [rows, columns]) = matrix.matrices("solve")?;
            if rows != size {
                return self.raw.refuse("solve", format!("the right side must have {size} rows; for a batch of vectors, `unsqueeze(-1)` it"));
            }
            let batch = self.raw.common_batch(&matrix.raw, "solve")?;
            let right = matrix.broadcast(&batch.followed_by(&[size, columns]))?.raw;
            let x: Self = self.broadcast(&batch.followed_by(&[size, size]))?.through(|a| a.solve("solve", right))?;
            if b.rank() == 1 { x.squeeze(-1) } else { Ok(x) }
        })
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The inverse of each matrix. To multiply by it, [`solve`](Self::solve) is quicker and more accurate.
    ///
    /// ```
    /// let x = shapewise::Tensor::from([[2.0_f32, 1.0], [0.0, 4.0]]);
    /// assert_eq!(x.inverse().to_array(), [[0.5, -0.125], [0.0, 0.25]]);
    /// ```
    ///
    /// # Panics
    /// If a matrix is singular, or `Dyn` sizes make it not square.
    #[track_caller]
    #[doc(alias = "inv")]
    pub fn inverse(&self) -> Self
    where
        S: Square,
    {
        let () = S::CHECK;
        Self::of(self.as_dyn().inverse())
    }

    /// The `x` for which `self.matmul(x)` is `b`: a vector, a matrix or a batch of matrices.
    ///
    /// ```
    /// use shapewise::prelude::*;
    ///
    /// let a = Tensor::from([[2.0_f32, 1.0], [0.0, 4.0]]);
    /// assert_eq!(a.solve(&Tensor::from([4.0, 8.0])).to_array(), [1.0, 2.0]);
    /// ```
    ///
    /// # Panics
    /// If a matrix is singular, or `Dyn` sizes do not fit.
    #[track_caller]
    pub fn solve<T: Shape>(&self, b: &Tensor<T, E>) -> Tensor<<S as MatMul<T>>::Out, E>
    where
        S: Square + MatMul<T>,
    {
        let ((), ()) = (<S as Square>::CHECK, <S as MatMul<T>>::CHECK);
        Tensor::of(self.as_dyn().solve(b.as_dyn()))
    }
}
