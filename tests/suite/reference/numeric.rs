//! The calls of `numeric_cases.py`.

use shapewise::Result;
use shapewise::prelude::*;

use super::basic::{joined, whole};

const ORDERS: [f64; 8] = [2.0, 1.0, 3.0, 0.5, f64::INFINITY, 0.0, f64::NEG_INFINITY, -1.0];

/// The output of the op `name`, if it is one of these.
pub fn apply<E: Float>(
    name: &str,
    options: &[isize],
    inputs: &[DynTensor<E>],
) -> Result<Option<DynTensor<E>>> {
    let (x, y) = (&inputs[0], &inputs[inputs.len() - 1]);
    let (option, number) = (options.first().copied().unwrap_or(0), E::from_f64);
    let p = || ORDERS[option as usize];
    if let Some(name) = name.strip_prefix("complex_") {
        let [z, w] = [x, y].map(|parts| parts.select(0, 0)?.complex(parts.select(0, 1)?));
        return complex(name, z?, w?).map(Some);
    }
    match name {
        "prod" => x.prod_axis(option),
        "logsumexp" => x.log_sum_exp_axis(option),
        "cumsum" => x.cumsum(option),
        "cumprod" => x.cumprod(option),
        "var" => x.var_axis(1, Correction(option as f64)),
        "std" => x.std_axis(1, Correction(option as f64)),
        "norm" => x.norm_axis(1, p()),
        "forms" => joined([
            x.prod()?,
            x.prod_axes(&[2, 0])?,
            x.var_axes_keep(&[0, 2], Correction::SAMPLE)?,
            x.std(Correction::SAMPLE)?,
            x.norm_axes(&[0, 1], 3.0)?,
            x.log_sum_exp_axes_keep(&[1, 2])?,
        ]),
        "soft_amax" => x.soft_amax_axis(1, 0.7),
        "soft_amin" => x.soft_amin_axis(0, 0.7),
        "normalize_prob" => x.normalize_prob(1),

        "dot" => x.dot(y),
        "outer" => x.outer(y),
        "cross" => x.cross(0, y),
        "trace" => x.trace(),
        "tensordot" => x.tensordot(&[1, 2], y, &[2, 0]),

        "cdist" => x.cdist(y, p()),
        "pdist" => x.pdist(p()),
        "dist" => x.dist(y, p()),
        "normalize" => x.normalize(0, p(), 1e-12),
        "pairwise_distance" => x.pairwise_distance(y, 2.0, 0.25),
        "cosine_similarity" => x.cosine_similarity(1, y, 1e-8),
        "row_dots" => x.row_dots(y),
        "row_cosines" => x.row_cosines(y, 0.01),
        "row_inverse_distances" => x.row_inverse_distances(y, 2.0, 2.1),

        "hypot" => x.clone().hypot(y),
        "logaddexp" => x.clone().log_add_exp(y),
        "log_sigmoid" => x.clone().log_sigmoid(),
        "log1mexp" => (-x)?.ln_1m_exp(),
        "logmatmulexp" => (x * number(9.0))?.log_matmul_exp(y),
        "logits_and" => x.clone().logits_and(y),
        "logits_or" => x.clone().logits_or(y),

        "masked_softmax" => x.masked_softmax(1, &y.gt(number(0.3))?),
        "length_masked_softmax" => x.length_masked_softmax(1, &whole(y)?),
        "masked_average" => x.masked_average(1, &y.gt(number(0.3))?),
        "kmeans_from" => {
            x.kmeans_from(y, 2).and_then(|(centres, members)| joined([centres, members.cast()?]))
        }
        "binarize" => x.binarize(),
        "scale_gradient" => Ok(x.scale_gradient(-2.0)),
        #[cfg(feature = "linalg")]
        "inverse" | "solve" | "det" | "eigh" | "eig" => decomposition(name, option, x, y),
        _ => return Ok(None),
    }
    .map(Some)
}

fn complex<E: Float>(
    name: &str,
    z: DynTensor<Complex<E>>,
    w: DynTensor<Complex<E>>,
) -> Result<DynTensor<E>> {
    let number = |re, im| Complex::new(E::from_f64(re), E::from_f64(im));
    let result = match name {
        "abs" => return joined([z.abs()?]),
        "angle" => return joined([z.angle()?]),
        "mse" => return joined([z.complex_mse(&w)?]),
        "conj" => -z.conj()?,
        "crelu" => z.crelu(),
        "ctanh" => z.ctanh(),
        "moved" => z.flip(1)?.transpose(0, 1)?.sum_axis(0)? * number(2.0, 3.0),
        "arithmetic" => ((&z * &w)? - (z / (&w + number(9.0, 0.0))?)?)? + w,
        "matmul" => z.matmul(&w.transpose(0, 1)?),
        _ => panic!("the fixture has a case of complex {name}, which has no test"),
    }?;
    joined([result.real()?, result.imag()?])
}

#[cfg(feature = "linalg")]
fn decomposition<E: Float>(
    name: &str,
    option: isize,
    x: &DynTensor<E>,
    y: &DynTensor<E>,
) -> Result<DynTensor<E>> {
    use shapewise::Triangle;

    let size = x.sizes()[x.rank() - 1];
    let regular =
        (x + (DynTensor::<E>::eye(size, size)? * E::from_f64(4.0))?.broadcast(x.sizes())?)?;
    match name {
        "inverse" => regular.inverse(),
        "solve" => regular.solve(y),
        "det" => x.det(),
        "eigh" => {
            let triangle = if option == 1 { Triangle::Upper } else { Triangle::Lower };
            let (values, vectors) = (x + x.transpose(1, 2)?)?.eigh(triangle)?;
            joined([values, (vectors.broadcast_axis(2, size)? * vectors.broadcast_axis(1, size)?)?])
        }
        _ => {
            let (values, vectors) = x.eig()?;
            let (real, imaginary) = (values.real()?, values.imag()?);
            let order =
                (&real + (&imaginary / E::from_f64(8.0))?)?.argsort(-1, SortOrder::Ascending)?;
            let shares = vectors.abs()?.square()?.gather(-1, &order.broadcast_axis(1, size)?)?;
            joined([real.gather(-1, &order)?, imaginary.gather(-1, &order)?, shares])
        }
    }
}
