//! The product of a few rows with a large matrix, which takes longer to pack than to multiply.

use crate::kernels::gemm::epilogue::Epilogue;
use crate::kernels::gemm::gemv::dot_rows;
use crate::kernels::gemm::packing::Matrix;
use crate::kernels::gemm::unpacked;
use crate::simd::Real;
use crate::tensor::trace::level;
use crate::tensor::{Array, threads};
use crate::{Element, Result};

/// The columns of a task: a whole number of strips at every level.
const BAND: usize = 64;
/// The columns that stay in the L1 cache from one row to the next.
const HELD: usize = 4;

pub fn suits<E>(a: Matrix<'_, E>, b: Matrix<'_, E>) -> bool {
    (2..=8).contains(&a.rows)
        && a.column_step == 1
        && (b.row_step == 1 || b.column_step == 1)
        && b.rows.min(b.columns) >= 2 * BAND
}

/// Writes `a * b + bias`, and reads `b` once, where it lies. `bias` may be empty.
pub fn product<E: Real + Element>(
    a: Matrix<'_, E>,
    b: Matrix<'_, E>,
    bias: &[E],
    out: &mut [E],
) -> Result<()> {
    let (m, k, n) = (a.rows, a.columns, b.columns);
    let mut bands = Array::row_major(E::DTYPE, &[n.div_ceil(BAND), m * BAND])?;
    let tasks = bands.dense_mut::<E>().chunks_mut(m * BAND).zip((0..n).step_by(BAND));
    threads::try_for_each(tasks, k.saturating_mul(n) / 2, |(out, first)| {
        let band = b.column_range(first..n.min(first + BAND));
        if band.row_step != 1 {
            let mut scratch =
                Array::row_major(E::DTYPE, &[unpacked::scratch_len([k, BAND], false)])?;
            let rhs = (band, Epilogue::NONE);
            unpacked::product(level(), (a.into(), 0..m), rhs, scratch.dense_mut(), (out, BAND));
            return Ok(());
        }
        for start in (0..band.columns).step_by(HELD) {
            let held = start..band.columns.min(start + HELD);
            for (row, out) in out.chunks_exact_mut(BAND).enumerate() {
                let (columns, vector) =
                    (band.column_range(held.clone()), &a.data[row * a.row_step..][..k]);
                dot_rows(level(), columns.transposed(), vector, &mut out[held.clone()]);
            }
        }
        Ok(())
    })?;
    for (row, out) in out.chunks_exact_mut(n).enumerate() {
        for (band, out) in bands.dense::<E>().chunks_exact(m * BAND).zip(out.chunks_mut(BAND)) {
            out.copy_from_slice(&band[row * BAND..][..out.len()]);
        }
        out.iter_mut().zip(bias).for_each(|(out, &bias)| *out += bias);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use crate::DynTensor;

    #[test]
    fn it_matches_plain_loops_in_both_layouts() {
        let mut rng = StdRng::seed_from_u64(0);
        let mut random = |sizes: &[usize]| DynTensor::<f32>::randn(sizes, &mut rng).unwrap();
        for (m, k, n) in [(2, 128, 128), (3, 301, 130), (8, 140, 259)] {
            let (a, bias) = (random(&[m, k + 3]).narrow(1, 2, k).unwrap(), random(&[n]));
            for b in [random(&[k, n]), random(&[n, k]).transpose(0, 1).unwrap()] {
                let (x, w, mut out) = (a.to_vec(), b.to_vec(), vec![f32::NAN; m * n]);
                let [lhs, rhs] = [&a, &b].map(|own| own.raw.array.matrix::<f32>(0));
                assert!(super::suits(lhs, rhs));
                super::product(lhs, rhs, &bias.to_vec(), &mut out).unwrap();
                for (at, found) in out.into_iter().enumerate() {
                    let terms =
                        (0..k).map(|p| f64::from(x[at / n * k + p]) * f64::from(w[p * n + at % n]));
                    let expected = terms.sum::<f64>() + f64::from(bias.to_vec()[at % n]);
                    assert!((f64::from(found) - expected).abs() < 1e-4, "{m} {k} {n} {at}");
                }
            }
        }
    }
}
