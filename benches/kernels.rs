//! Each kernel through the op that calls it: `cargo bench [-- FILTER]`.
//!
//! Products count floating-point operations, and the others elements. `RAYON_NUM_THREADS=1` gives
//! one core's figures.

use divan::Bencher;
use divan::counter::ItemsCount;
use shapewise::prelude::*;
use shapewise::shape::WindowSizes;

fn random(sizes: &[usize]) -> DynTensor {
    DynTensor::randn(sizes, &mut StdRng::seed_from_u64(0)).unwrap()
}

/// Stored channels last, as they come out of a convolution.
fn images(channels: usize, size: usize) -> DynTensor {
    random(&[16, size, size, channels]).permute(&[0, 3, 1, 2]).unwrap()
}

fn measure<R>(bencher: Bencher, items: usize, mut op: impl FnMut() -> shapewise::Result<R>) {
    bencher.counter(ItemsCount::new(items)).bench_local(|| drop(op().unwrap()));
}

/// Times the backward pass of `output`, from a gradient that is laid out like it.
fn measure_backward(bencher: Bencher, items: usize, output: &DynTensor) {
    let loss = output.clone().relu().unwrap().sum().unwrap();
    measure(bencher, items, || loss.backward());
}

mod gemm {
    use super::*;

    const SIZES: [[usize; 3]; 5] =
        [[1, 1024, 1024], [64, 64, 64], [64, 784, 256], [256, 256, 256], [1024, 1024, 1024]];

    fn run(bencher: Bencher, [m, k, n]: [usize; 3], flipped: [bool; 2]) {
        let matrix = |rows, columns, flipped| match flipped {
            true => random(&[columns, rows]).transpose(0, 1).unwrap(),
            false => random(&[rows, columns]),
        };
        let (a, b) = (matrix(m, k, flipped[0]), matrix(k, n, flipped[1]));
        measure(bencher, 2 * m * k * n, || a.matmul(&b));
    }

    #[divan::bench(args = SIZES)]
    fn plain(bencher: Bencher, sizes: [usize; 3]) {
        run(bencher, sizes, [false, false]);
    }

    #[divan::bench(args = SIZES)]
    fn left_transposed(bencher: Bencher, sizes: [usize; 3]) {
        run(bencher, sizes, [true, false]);
    }

    #[divan::bench(args = SIZES)]
    fn right_transposed(bencher: Bencher, sizes: [usize; 3]) {
        run(bencher, sizes, [false, true]);
    }

    #[divan::bench]
    fn double_precision(bencher: Bencher) {
        let a = random(&[256, 256]).cast::<f64>().unwrap();
        measure(bencher, 2 << 24, || a.matmul(&a));
    }
}

mod conv {
    use super::*;

    #[derive(Clone, Copy, Debug)]
    enum Case {
        OneChannel,
        Narrow,
        Wide,
        Strided,
        Pointwise,
        Depthwise,
    }
    const CASES: [Case; 6] = [
        Case::OneChannel,
        Case::Narrow,
        Case::Wide,
        Case::Strided,
        Case::Pointwise,
        Case::Depthwise,
    ];

    /// The input, the weight, a function that convolves them, and its operations.
    fn set_up(
        case: Case,
    ) -> (DynTensor, DynTensor, impl Fn(&DynTensor, &DynTensor) -> DynTensor, usize) {
        let (inputs, outputs, size, kernel, stride, groups) = match case {
            Case::OneChannel => (1, 6, 28, 5, 1, 1),
            Case::Narrow => (16, 16, 32, 3, 1, 1),
            Case::Wide => (128, 128, 14, 3, 1, 1),
            Case::Strided => (32, 64, 32, 3, 2, 1),
            Case::Pointwise => (64, 128, 16, 1, 1, 1),
            Case::Depthwise => (64, 64, 32, 3, 1, 64),
        };
        let window = WindowSizes::new(kernel).with_stride(stride).with_padding(kernel / 2);
        let conv = move |x: &DynTensor, weight: &DynTensor| {
            x.conv(weight, None, &[window; 2], groups).unwrap()
        };
        // Stored as the layer stores it.
        let weight =
            random(&[kernel, kernel, inputs / groups, outputs]).permute(&[3, 2, 0, 1]).unwrap();
        let x = images(inputs, size);
        let operations = 2 * conv(&x, &weight).len() * weight.len() / outputs;
        (x, weight, conv, operations)
    }

    #[divan::bench(args = CASES)]
    fn forward(bencher: Bencher, case: Case) {
        let (x, weight, conv, operations) = set_up(case);
        measure(bencher, operations, || Ok(conv(&x, &weight)));
    }

    #[divan::bench(args = CASES)]
    fn input_gradient(bencher: Bencher, case: Case) {
        let (x, weight, conv, operations) = set_up(case);
        measure_backward(bencher, operations, &conv(&x.tracked(), &weight));
    }

    #[divan::bench(args = CASES)]
    fn weight_gradient(bencher: Bencher, case: Case) {
        let (x, weight, conv, operations) = set_up(case);
        measure_backward(bencher, operations, &conv(&x, &weight.tracked()));
    }
}

/// The argument is the number of channels.
mod images {
    use super::*;

    const HALVING: [WindowSizes; 2] = [WindowSizes::new(2).with_stride(2); 2];

    #[divan::bench(args = [6, 64])]
    fn max_pool(bencher: Bencher, channels: usize) {
        let x = images(channels, 28);
        measure(bencher, x.len(), || x.max_pool(&HALVING));
    }

    #[divan::bench(args = [6, 64])]
    fn max_pool_gradient(bencher: Bencher, channels: usize) {
        let x = images(channels, 28).tracked();
        measure_backward(bencher, x.len(), &x.max_pool(&HALVING).unwrap());
    }

    #[divan::bench(args = [6, 64])]
    fn avg_pool(bencher: Bencher, channels: usize) {
        let x = images(channels, 28);
        measure(bencher, x.len(), || x.avg_pool(&HALVING));
    }

    #[divan::bench(args = [6, 64])]
    fn avg_pool_gradient(bencher: Bencher, channels: usize) {
        let x = images(channels, 28).tracked();
        measure_backward(bencher, x.len(), &x.avg_pool(&HALVING).unwrap());
    }

    #[divan::bench(consts = [6, 64])]
    fn batch_norm<const C: usize>(bencher: Bencher) {
        let layer = BatchNorm2d::<C>::init(&mut StdRng::seed_from_u64(0));
        let x: Tensor<s![16, { C }, 28, 28]> = images(C, 28).typed().unwrap();
        measure(bencher, x.len(), || Ok(layer.forward(x.clone())));
    }
}

/// The argument is the number of elements, in rows of 100.
mod elements {
    use super::*;

    macro_rules! benches {
        ($($name:ident: |$x:ident| $op:expr,)*) => {$(
            #[divan::bench(args = [1_000, 1_000_000])]
            fn $name(bencher: Bencher, len: usize) {
                let $x = &random(&[len / 100, 100]).abs().unwrap();
                measure(bencher, len, || $op);
            }
        )*};
    }

    benches! {
        add: |x| x + x,
        relu: |x| x.clone().relu(),
        exp: |x| x.clone().exp(),
        ln: |x| x.clone().ln(),
        tanh: |x| x.clone().tanh(),
        sum: |x| x.sum(),
        sum_rows: |x| x.sum_axis(1),
        sum_columns: |x| x.sum_axis(0),
        softmax: |x| x.softmax(1),
        transpose: |x| x.transpose(0, 1)?.contiguous(),
    }
}

/// The time per window should not grow with their count.
#[divan::bench(args = [1000, 10_000], sample_count = 5)]
fn backward_through_overlapping_windows(bencher: Bencher, count: usize) {
    let signal = random(&[160 * count + 240]).tracked();
    let windows: Vec<_> = (0..count).map(|at| signal.narrow(0, 160 * at, 400).unwrap()).collect();
    measure_backward(bencher, count, &DynTensor::stack(&windows, 0).unwrap());
}

/// Sizes around the threshold for threads. Compare `RAYON_NUM_THREADS=1` with 2.
mod threads {
    use super::*;

    #[divan::bench(args = [50_000, 100_000, 200_000, 400_000, 800_000], sample_count = 1000)]
    fn add(bencher: Bencher, len: usize) {
        let x = random(&[len]);
        measure(bencher, len, || &x + &x);
    }

    #[divan::bench(args = [48, 96, 192, 384, 768, 1536], sample_count = 1000)]
    fn matmul(bencher: Bencher, rows: usize) {
        let (a, b) = (random(&[rows, 64]), random(&[64, 64]));
        measure(bencher, 2 * rows * 64 * 64, || a.matmul(&b));
    }
}

fn main() {
    divan::main();
}
