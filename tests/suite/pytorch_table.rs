//! Each row of `docs/pytorch-ops.md` gives what PyTorch gives.

use shapewise::prelude::*;

use crate::common::{assert_close, rng, widen};

/// Sizes and values.
trait Outcome {
    fn outcome(&self) -> (Vec<usize>, Vec<f64>);
}

impl<S: Shape, E: Element> Outcome for Tensor<S, E> {
    fn outcome(&self) -> (Vec<usize>, Vec<f64>) {
        (self.sizes().to_vec(), widen(self.as_dyn()))
    }
}

macro_rules! numbers {
    ($($type:ty: $widen:expr),*) => {$(
        impl Outcome for $type {
            fn outcome(&self) -> (Vec<usize>, Vec<f64>) {
                (Vec::new(), vec![$widen(*self)])
            }
        }
    )*};
}
numbers!(f32: f64::from, bool: f64::from, usize: |count| count as f64);

fn wave<S: shapewise::shape::StaticShape>() -> Tensor<S> {
    Tensor::from_fn(|at| (at as f32 + 1.0).powi(2).sin())
}

type Matrix<E = f32> = Tensor<s![2, 3], E>;
type Variables = (
    (Matrix, Matrix, Matrix<Complex<f32>>),
    (Tensor<s![3, 3]>, Tensor<s![2, 3, 4]>, Tensor<s![3]>, Tensor<s![3]>),
    (Matrix<i64>, Tensor<s![2], i64>, Matrix<bool>, usize),
);

fn variables() -> Variables {
    let (x, y): (Matrix, Matrix) = (wave::<s![2, 3]>() * 2.0, wave::<s![2, 3]>().cos() * 0.9);
    let indices = (Tensor::from([[2, 0, 1], [1, 2, 0]]), Tensor::from([2, 1]), x.gt(0.0), 2);
    ((x.clone(), y.clone(), x.complex(y)), (wave(), wave(), wave(), wave().tracked()), indices)
}

fn check(
    row: &str,
    (sizes, values): (Vec<usize>, Vec<f64>),
    shape: &[usize],
    expected: Option<&[f64]>,
) {
    assert_eq!(sizes, shape, "{row}");
    expected.inspect(|expected| assert_close(row, &values, expected, 1e-5));
}

macro_rules! rows {
    (
        [$x:ident $y:ident $z:ident $m:ident $t:ident $v:ident $w:ident $i:ident $k:ident $mask:ident $n:ident $rng:ident]
        $($(#[$gate:meta])? $row:literal, $code:expr => $shape:tt $values:expr;)*
    ) => {
        const ROWS: &[&str] = &[$($row),*];

        #[test]
        #[allow(unused_variables, clippy::approx_constant, reason = "the rows are generated")]
        fn each_row_matches_pytorch() {
            $($(#[$gate])? {
                // A function for each row is much quicker to compile than one for all.
                fn row((($x, $y, $z), ($m, $t, $v, $w), ($i, $k, $mask, $n)): Variables, $rng: &mut StdRng) {
                    check($row, ($code).outcome(), &$shape, $values);
                }
                row(variables(), &mut rng());
            })*
        }
    };
}
include!("../fixtures/pytorch_table.rs.in");

#[test]
fn the_rows_are_those_of_the_page() {
    let (_, tables) = include_str!("../../docs/pytorch-ops.md").split_once("\n## ").unwrap();
    let rows: Vec<_> = tables.lines().filter(|line| line.starts_with("| `")).collect();
    assert_eq!(rows, ROWS, "run tests/fixtures/generate.py");
}

#[test]
fn rustdocs_search_finds_each_name_of_pytorch() {
    fn read(folder: &std::path::Path) -> String {
        let one = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
            path if path.is_dir() => read(&path),
            path => std::fs::read_to_string(path).unwrap(),
        };
        std::fs::read_dir(folder).unwrap().map(one).collect()
    }
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = read(&root.join("src")) + &read(&root.join("crates/kernels/src/elementwise"));
    let is_word = |own: char| own.is_alphanumeric() || own == '_';
    let ours: Vec<_> = ROWS
        .iter()
        .flat_map(|row| row.split(" | ").nth(1).unwrap().split(|own| !is_word(own)))
        .collect();
    let calls = ROWS.iter().flat_map(|row| {
        row.split(" | ")
            .next()
            .unwrap()
            .split_inclusive('(')
            .filter_map(|own| own.strip_suffix('('))
    });
    // The search ignores case, and finds the start of a name.
    let source = source.to_lowercase();
    let is_found = |name: &str| {
        ours.iter().any(|own| own.starts_with(name))
            || [
                format!("alias = {name:?}"),
                format!("pub fn {name}("),
                format!("pub struct {name}<"),
            ]
            .iter()
            .any(|own| source.contains(own))
    };
    let missing: Vec<_> = calls
        .filter_map(|call| call.rsplit(|own| !is_word(own)).next())
        .filter(|name| !name.is_empty() && !is_found(name))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
