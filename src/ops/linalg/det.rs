//! Determinants.

use faer::linalg::solvers::{DenseSolveCore, PartialPivLu};
use faer::{Mat, MatRef};

use super::solve::factors;
use super::{Batch, write_by_rows};
use crate::shape::{Shape, Square};
use crate::tensor::{Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced};
use crate::{DynTensor, Float, Result, Tensor};

#[derive(Debug)]
struct Det;

/// The gradient of [`Det`], which a singular matrix has too.
#[derive(Debug)]
struct Cofactors;

fn of_factors(lu: &PartialPivLu<f64>) -> f64 {
    let (mut order, mut product) = (lu.P().arrays().0.to_vec(), 1.0);
    for row in 0..order.len() {
        product *= lu.U()[(row, row)];
        while order[row] != row {
            let other = order[row];
            order.swap(row, other);
            product = -product;
        }
    }
    product
}

fn determinant(matrix: MatRef<'_, f64>) -> f64 {
    factors(matrix).as_ref().map_or(0.0, of_factors)
}

fn cofactors(matrix: MatRef<'_, f64>) -> Result<Mat<f64>, &'static str> {
    let size = matrix.nrows();
    if let Some(lu) = factors(matrix) {
        let (scale, inverse) = (of_factors(&lu), lu.inverse());
        return Ok(Mat::from_fn(size, size, |row, column| scale * inverse[(column, row)]));
    }
    // For `U S Vᵀ` they are `± U C Vᵀ`, where `C` has the product of all singular values but each.
    let svd = matrix.svd().map_err(|_| "has singular values that do not converge")?;
    let sign = determinant(svd.U()) * determinant(svd.V());
    let others: Vec<f64> =
        (0..size).map(|k| (0..size).filter(|&j| j != k).map(|j| svd.S()[j]).product()).collect();
    Ok(Mat::from_fn(size, size, |row, column| sign * others[column] * svd.U()[(row, column)])
        * svd.V().transpose())
}

impl Function for Det {
    fn name(&self) -> &'static str {
        "det"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let batch = Batch::new(&inputs[0])?;
        batch.map(self.name(), &[], inputs[0].dtype(), |index, out| {
            out[0] = determinant(batch.matrix(index));
            Ok(())
        })
    }

    fn keeps(&self) -> Keeps {
        Keeps::Inputs
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            let g = g.unsqueeze(-1)?.unsqueeze(-1)?.broadcast(&pass.sizes(0))?;
            RawTensor::apply(Cofactors, [pass.input(0)])?.mul(g)
        })
    }
}

impl Function for Cofactors {
    fn name(&self) -> &'static str {
        "det's gradient"
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (batch, sizes) = (Batch::new(&inputs[0])?, inputs[0].sizes());
        batch.map(self.name(), &sizes[sizes.len() - 2..], inputs[0].dtype(), |index, out| {
            write_by_rows(cofactors(batch.matrix(index))?.as_ref(), out);
            Ok(())
        })
    }

    fn keeps(&self) -> Keeps {
        Keeps::Both
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| {
            let (inverse, rank) =
                (pass.input(0).inverse("det's second gradient")?.adjoint()?, g.rank());
            let total = g.clone().mul(pass.output())?.sum_keep((rank - 2..rank).collect())?;
            let turned = inverse.clone().matmul(g.adjoint()?)?.matmul(pass.output())?;
            total.broadcast(&pass.sizes(0))?.mul(inverse)?.sub(turned)
        })
    }
}

impl<E: Float> DynTensor<E> {
    /// As [`Tensor::det`].
    ///
    /// # Errors
    /// If the matrices are not square.
    pub fn det(&self) -> Result<Self> {
        self.squares("det")?;
        self.through(|x| RawTensor::apply(Det, [x]))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The determinant of each matrix. That of a singular one has a gradient, but asking for a second
    /// is an error.
    ///
    /// ```
    /// assert_eq!(shapewise::Tensor::from([[1.0_f32, 2.0], [3.0, 4.0]]).det().item(), -2.0);
    /// ```
    ///
    /// # Panics
    /// If `Dyn` sizes make the matrices not square.
    #[track_caller]
    #[doc(alias = "determinant")]
    pub fn det(&self) -> Tensor<S::Batch, E>
    where
        S: Square,
    {
        let () = S::CHECK;
        Tensor::of(self.as_dyn().det())
    }
}
