//! Eigenvalues and eigenvectors.

use faer::{MatRef, Side};

use super::{Batch, write_by_rows};
use crate::error::or_panic;
use crate::kernels::elementwise::plain::Comparison::{Eq, Gt};
use crate::shape::{Matrices, Shape, Square};
use crate::tensor::{Array, Axes, Backward, Call, Function, Keeps, RawTensor, Traced, with_float};
use crate::{Complex, DynTensor, Element, Error, Float, Result, Tensor, no_grad};

/// The half of a symmetric matrix that is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[doc(alias = "UPLO")]
pub enum Triangle {
    /// The diagonal and what is below it.
    #[default]
    Lower,
    /// The diagonal and what is above it.
    Upper,
}

/// Its output has the eigenvalues in its first row, and the eigenvectors in the columns below.
#[derive(Clone, Copy, Debug)]
enum Eigen {
    General,
    Symmetric(Triangle),
}

const DIVERGES: &str = "has eigenvalues that do not converge";
const NOT_FINITE: &str = "has an element that is infinite or NaN";

fn symmetric(
    matrix: MatRef<'_, f64>,
    triangle: Triangle,
    out: &mut [f64],
) -> Result<(), &'static str> {
    let (size, lower) =
        (matrix.nrows(), if triangle == Triangle::Lower { matrix } else { matrix.transpose() });
    if (0..size).any(|row| (0..=row).any(|column| !lower[(row, column)].is_finite())) {
        return Err(NOT_FINITE);
    }
    let found = lower.self_adjoint_eigen(Side::Lower).map_err(|_| DIVERGES)?;
    write_by_rows(found.S().column_vector().transpose().as_mat(), &mut out[..size]);
    write_by_rows(found.U(), &mut out[size..]);
    Ok(())
}

fn general(matrix: MatRef<'_, f64>, out: &mut [Complex<f64>]) -> Result<(), &'static str> {
    if !matrix.is_all_finite() {
        return Err(NOT_FINITE);
    }
    let (size, found) = (matrix.nrows(), matrix.eigen().map_err(|_| DIVERGES)?);
    write_by_rows(found.S().column_vector().transpose().as_mat(), &mut out[..size]);
    for (column, vector) in found.U().col_iter().enumerate() {
        // Length 1, with the largest component real, as LAPACK has it.
        let largest =
            vector.iter().copied().max_by(|a, b| a.norm().total_cmp(&b.norm())).unwrap_or_default();
        let scale = largest.conj().unscale(largest.norm()).unscale(vector.norm_l2());
        vector
            .iter()
            .enumerate()
            .for_each(|(row, &component)| out[(row + 1) * size + column] = component * scale);
    }
    Ok(())
}

/// The values and the vectors of a tensor like [`Eigen`]'s output.
fn unpacked(x: RawTensor) -> Result<(RawTensor, RawTensor)> {
    let size = x.sizes()[x.rank() - 1];
    Ok((x.clone().select(-2, 0)?, x.narrow("eig", -2, 1, size)?))
}

/// Each matrix's diagonal, as a row that is repeated for every row.
fn diagonal_in_rows(x: RawTensor, is_diagonal: &RawTensor) -> Result<RawTensor> {
    let (sizes, rows) = (x.sizes(), Axes::from_iter([x.rank() - 2]));
    x.fill_where(is_diagonal.clone().not()?, 0.0)?.sum_keep(rows)?.broadcast(&sizes)
}

impl Eigen {
    /// Refuses a gradient that would turn an eigenvector, whose phase is arbitrary.
    fn check_phase(turns: RawTensor, scale: RawTensor) -> Result<()> {
        let changes = no_grad(|| {
            let (axes, allowed) = (Axes::in_order(turns.rank()), scale.magnitude()?);
            let allowed = allowed.sum_keep(axes)?.scale(1e-3)?.shift(1e-6)?;
            turns.imag()?.abs()?.sum_keep(axes)?.compare(Gt, allowed)
        })?;
        match changes.read("eig's gradient").strided::<bool>()[0] {
            true => Err(Error::op(
                "eig",
                &[],
                "the loss depends on the phase of an eigenvector, which is arbitrary, so it has no gradient",
            )),
            false => Ok(()),
        }
    }

    fn gradient(self, g: RawTensor, output: RawTensor) -> Result<RawTensor> {
        let ((for_values, for_vectors), (values, vectors)) = (unpacked(g)?, unpacked(output)?);
        let (sizes, adjoint) = (vectors.sizes(), vectors.clone().adjoint()?);
        let in_rows = |x: RawTensor| x.unsqueeze(-2)?.broadcast(&sizes);
        let size = sizes[sizes.len() - 1];
        let is_diagonal = DynTensor::<bool>::eye(size, size)?.raw.broadcast(&sizes)?;

        let projected = adjoint.clone().matmul(for_vectors)?;
        let turning = match self {
            Self::Symmetric(_) => projected.clone().sub(projected.adjoint()?)?.scale(0.5)?,
            Self::General => {
                Self::check_phase(
                    projected.clone().fill_where(is_diagonal.clone().not()?, 0.0)?,
                    projected.clone(),
                )?;
                let along = diagonal_in_rows(projected.clone(), &is_diagonal)?
                    .real()?
                    .cast(vectors.dtype())?;
                projected.sub(adjoint.clone().matmul(vectors.clone().mul(along)?)?)?
            }
        };
        let values = in_rows(values.conj()?)?;
        let gaps = values.clone().sub(values.transpose(-1, -2)?)?;
        // Equal eigenvalues are no trouble as long as the loss does not tell their vectors apart.
        let is_idle =
            gaps.clone().compare_with(Eq, 0.0)?.bitand(turning.clone().compare_with(Eq, 0.0)?)?;
        let between = turning.div(gaps.fill_where(is_idle.bitor(is_diagonal.clone())?, 1.0)?)?;
        let middle =
            is_diagonal.choose("eig", in_rows(for_values)?, between)?.matmul(adjoint.clone())?;
        match self {
            Self::Symmetric(_) => vectors.matmul(middle),
            Self::General => adjoint
                .solve("eig's gradient", middle)
                .map_err(|error| match error {
                    Error::Op { .. } => Error::op(
                        "eig",
                        &[&sizes],
                        "the eigenvectors are not independent, so there is no gradient",
                    ),
                    other => other,
                })?
                .real(),
        }
    }
}

impl Function for Eigen {
    fn name(&self) -> &'static str {
        if matches!(self, Self::General) { "eig" } else { "eigh" }
    }

    fn traced(&self, _: Axes) -> Traced {
        Traced::Eager
    }

    fn forward(&self, Call { inputs, .. }: Call<'_>) -> Result<Array> {
        let (batch, dtype, sizes) = (Batch::new(&inputs[0])?, inputs[0].dtype(), inputs[0].sizes());
        let item = [sizes[sizes.len() - 1] + 1, sizes[sizes.len() - 1]];
        match *self {
            Self::Symmetric(triangle) => batch.map(self.name(), &item, dtype, |index, out| {
                symmetric(batch.matrix(index), triangle, out)
            }),
            Self::General => {
                let complex = with_float!(dtype, |E| Complex::<E>::DTYPE);
                batch.map(self.name(), &item, complex, |index, out| {
                    general(batch.matrix(index), out)
                })
            }
        }
    }

    fn keeps(&self) -> Keeps {
        Keeps::Output
    }

    fn backward(&self, g: RawTensor, pass: &mut Backward<'_>) -> Result<()> {
        pass.give(0, |pass| self.gradient(g, pass.output()))
    }
}

impl<E: Float> DynTensor<E> {
    fn eigen<T: Element>(&self, op: Eigen) -> Result<(DynTensor<T>, DynTensor<T>)> {
        self.squares(op.name())?;
        let (values, vectors) = unpacked(RawTensor::apply(op, [self.raw.clone()])?)?;
        Ok((DynTensor::from_raw(values), DynTensor::from_raw(vectors)))
    }

    /// As [`Tensor::eig`].
    ///
    /// # Errors
    /// If the matrices are not square, or an element is not finite.
    #[expect(clippy::type_complexity, reason = "it shows both results")]
    pub fn eig(&self) -> Result<(DynTensor<Complex<E>>, DynTensor<Complex<E>>)> {
        self.eigen(Eigen::General)
    }

    /// As [`Tensor::eigh`].
    ///
    /// # Errors
    /// If the matrices are not square, or an element that is read is not finite.
    pub fn eigh(&self, triangle: Triangle) -> Result<(Self, Self)> {
        self.eigen(Eigen::Symmetric(triangle))
    }
}

type Pairs<S, E> = (Tensor<<S as Matrices>::Vectors<<S as Matrices>::Rows>, E>, Tensor<S, E>);

impl<S: Shape, E: Float> Tensor<S, E> {
    /// The eigenvalues of each matrix, in no set order, and an eigenvector of length 1 for each as a column.
    ///
    /// A gradient is an error if the loss depends on a vector's phase, or the vectors are not independent.
    ///
    /// ```
    /// let (values, _) = shapewise::Tensor::from([[0.0_f32, -1.0], [1.0, 0.0]]).eig();
    /// assert_eq!(values.imag().abs().to_vec(), [1.0, 1.0]);
    /// ```
    ///
    /// # Panics
    /// If an element is not finite, or `Dyn` sizes make the matrices not square.
    #[track_caller]
    #[doc(alias = "eigvals")]
    pub fn eig(&self) -> Pairs<S, Complex<E>>
    where
        S: Square,
    {
        let ((), (values, vectors)) = (S::CHECK, or_panic(self.as_dyn().eig()));
        (Tensor::of(Ok(values)), Tensor::of(Ok(vectors)))
    }

    /// The eigenvalues of each symmetric matrix in ascending order, and an eigenvector of length 1 and
    /// either sign for each as a column. Only one `triangle` is read, but the gradient is symmetric.
    ///
    /// ```
    /// use shapewise::{Tensor, Triangle};
    ///
    /// let (values, _) = Tensor::from([[2.0_f32, 1.0], [1.0, 2.0]]).eigh(Triangle::Lower);
    /// assert_eq!(values.to_vec(), [1.0, 3.0]);
    /// ```
    ///
    /// # Panics
    /// If an element is not finite, or `Dyn` sizes make the matrices not square.
    #[track_caller]
    #[doc(alias = "eigvalsh")]
    pub fn eigh(&self, triangle: Triangle) -> Pairs<S, E>
    where
        S: Square,
    {
        let ((), (values, vectors)) = (S::CHECK, or_panic(self.as_dyn().eigh(triangle)));
        (Tensor::of(Ok(values)), Tensor::of(Ok(vectors)))
    }
}
