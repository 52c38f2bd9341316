//! What goes wrong at run time says so, with the op and the shapes.

use std::sync::Mutex;

use shapewise::Result;
use shapewise::prelude::*;
use shapewise::shape::WindowSizes;

use crate::common::{assert_error, assert_panics, rng};

fn zeros(sizes: &[usize]) -> DynTensor {
    DynTensor::zeros(sizes).unwrap()
}

#[test]
fn wrong_shapes_are_errors() -> Result<()> {
    let x = zeros(&[2, 3]);
    assert_error(&x + zeros(&[3]), "add of [2, 3] and [3]: the shapes must be equal");
    assert_error(
        x.matmul(&x),
        "matmul of [2, 3] and [2, 3]: the first has 3 columns, but the second has 2 rows",
    );
    assert_error(zeros(&[2, 1, 1]).matmul(&zeros(&[3, 1, 1])), "batches of 2 and 3");
    assert_error(x.matmul(&zeros(&[])), "a scalar");
    assert_error(x.reshape(&[4]), "6 elements are not the 4 of [4]");
    assert_error(x.sum_axis(2), "sum of [2, 3]: axis 2 is out of range");
    assert_error(x.softmax(isize::MIN), "out of range");
    assert_error(x.sum_axes(&[1, -1]), "axis -1 is named twice");
    assert_error(zeros(&[2, 0]).argmax_axis(1), "size 0");
    assert_error(x.flip_axes(&[0, -2]), "flip of [2, 3]: axis -2 is named twice");
    assert_error(x.roll_axes(&[0, 1], &[1]), "each of the axes [0, 1] needs one shift");
    assert_error(x.diagonal_axes(&[1]), "it needs two axes");
    assert_error(x.clone().rrelu(0.5, 0.25, &mut rng()), "rrelu of [2, 3]");
    assert_error(x.permute(&[0, 0]), "each axis once");
    assert_error(x.squeeze(0), "size 2, not 1");
    assert_error(zeros(&[1; 6]).unsqueeze(0), "at most 6 axes");
    assert_error(x.broadcast(&[4, 3]), "broadcast of [2, 3] and [4, 3]");
    assert_error(x.narrow(1, usize::MAX, 2), "out of range on axis 1");
    assert_error(x.slice(1, 4..), "out of range on axis 1");
    assert_error(DynTensor::concat([&x, &zeros(&[3, 3])], 1), "concat of [2, 3] and [3, 3]");
    assert_error(DynTensor::<f32>::concat([], 0), "no tensors");
    assert_error(x.get(&[1, 3]), "index [1, 3] is out of range");
    assert_error(x.item(), "exactly one element");
    assert_error(x.clone().tracked().backward(), "one element");
    assert_error(x.typed::<s![Dyn, 4]>(), "[2, 3]: the shape is not [Dyn, 4]");
    assert_error(Tensor::<s![2, 2]>::from_vec(vec![0.0; 3]), "4 elements, but 3 were given");
    assert_error(Tensor::<s![Dyn, 2]>::from_vec(vec![0.0; 3]), "3 elements");
    Ok(())
}

#[test]
fn wrong_values_are_errors() -> Result<()> {
    for wrong in [3, -1] {
        let labels = DynTensor::from_vec(&[2], vec![0, wrong])?;
        assert_error(
            zeros(&[2, 3]).cross_entropy(&labels),
            &format!("sample 1 has label {wrong}, but there are 3 classes"),
        );
        assert_error(
            zeros(&[2, 3]).index_select(1, &labels),
            &format!("index {wrong} is out of range"),
        );
    }
    Ok(())
}

#[test]
fn indices_out_of_range_are_errors() -> Result<()> {
    let x = zeros(&[2, 3]);
    for wrong in [3, -4, i64::MIN] {
        let (list, says) =
            (DynTensor::from_vec(&[2], vec![0, wrong])?, format!("index {wrong} is out of range"));
        let column = list.unsqueeze(1)?;
        assert_error(x.gather(1, &column), &format!("gather of [2, 3] and [2, 1]: {says}"));
        assert_error(x.scatter(1, &column, 1.0), &says);
        assert_error(x.scatter_add(1, &column, 1.0), &says);
        assert_error(x.pick(1, &list), &says);
        assert_error(x.put(1, &list, 1.0), &says);
        assert_error(x.select(0, 0)?.take(&list), &says);
        assert_error(x.index_vector(&[&list.zeros_like()?, &list]), &says);
        assert_error(x.index_outer(&[&list]), &says);
        assert_error(x.batched_index_select(&column), &says);
        assert_error(list.one_hot(1, 3), &says);
        assert_error(list.inverse_permutation(0), &says);
        assert_error(list.length_to_mask(2), "each length must be from 0 to 2");
        assert_error(
            x.batched_slice(&list, &list.ones_like()?),
            "does not lie in an axis of size 3",
        );
    }
    assert_error(DynTensor::<i64>::ones(&[2])?.inverse_permutation(0), "an index comes twice");
    assert_error(x.topk(1, 4), "cannot take 4 of the 3 items");
    assert_error(x.split(1, &[usize::MAX, 4]), "do not add up");
    assert_error(DynTensor::arange(0.0, 1.0, 0.0), "in steps of 0");
    Ok(())
}

#[test]
#[cfg(feature = "linalg")]
fn singular_matrices_are_errors() -> Result<()> {
    let singular = DynTensor::from_fn(&[3, 3], |at| at as f32 + 1.0)?.tracked();
    assert_error(singular.inverse(), "inverse of [3, 3]: the matrix is singular");
    let batch = DynTensor::stack([&DynTensor::eye(3, 3)?, &singular], 0)?;
    assert_error(batch.solve(&zeros(&[3])), "matrix 1 of the batch is singular");
    assert_error(zeros(&[2, 3]).det(), "must be square");
    assert_error(DynTensor::full(&[2, 2], f32::NAN)?.eig(), "infinite or NaN");

    let cofactors = singular.det()?.grad_tracked(&singular)?;
    let expected = [-3.0, 6.0, -3.0, 6.0, -12.0, 6.0, -3.0, 6.0, -3.0];
    crate::common::assert_close("cofactors", &crate::common::widen(&cofactors), &expected, 1e-5);
    assert_error(cofactors.sum()?.backward(), "det's second gradient");

    let badly_scaled = DynTensor::from_vec(&[2], vec![1e-20_f32, 1e20])?.diag()?;
    assert!(badly_scaled.inverse().is_ok());
    Ok(())
}

#[test]
fn wrong_windows_are_errors() {
    let (x, weight, window) = (zeros(&[1, 4, 5]), zeros(&[6, 4, 3]), WindowSizes::new(3));
    assert_error(x.conv(&weight, None, &[window.with_stride(0)], 1), "a stride of 0");
    assert_error(
        x.conv(&weight, None, &[window.with_dilation(3)], 1),
        "does not fit in an input of size 5",
    );
    assert_error(x.conv(&weight, None, &[window.with_padding(usize::MAX)], 1), "is too large");
    assert_error(
        x.conv(&weight, None, &[window.with_padding(1 << 62)], 1),
        "does not fit in memory",
    );
    assert_error(x.conv(&weight, None, &[window], 4), "6 output channels do not split into 4");
    assert_error(x.conv(&weight, None, &[window], 0), "0 equal groups");
    assert_error(x.conv(&weight, None, &[window], 2), "takes 8 channels, but the input has 4");
    assert_error(
        x.conv(&weight, Some(&zeros(&[5])), &[window], 1),
        "the bias must be [6], not [5]",
    );
    assert_error(x.conv(&weight, None, &[WindowSizes::new(2)], 1), "the weight must be");
    assert_error(x.conv(&weight, None, &[], 1), "1 to 3 spatial axes");
    assert_error(x.max_pool(&[window; 3]), "a 3d input needs 5 axes");
    assert_error(
        x.avg_pool(&[window.with_padding(2)]),
        "a padding of 2 is more than half the kernel size of 3",
    );
}

#[test]
fn sizes_past_memory_are_errors() {
    assert_error(DynTensor::<f32>::zeros(&[1 << 40, 1 << 40]), "does not fit in memory");
    assert_error(DynTensor::<f32>::zeros(&[0, usize::MAX, 2]), "does not fit in memory");
    assert_error(zeros(&[1]).broadcast(&[1 << 58]).unwrap().exp(), "does not fit in memory");
    let (x, huge, says) = (zeros(&[2, 3]), usize::MAX / 2, "does not fit in memory");
    assert_error(x.repeat(&[huge, 2]), says);
    assert_error(x.repeat_interleave(1, huge), says);
    assert_error(x.broadcast_axis(0, huge), says);
    assert_error(x.diag_at(isize::MAX), says);
    assert_error(DynTensor::<f32>::eye(huge, huge), says);
    assert_error(DynTensor::arange(i64::MIN, i64::MAX, 1), says);
    assert_error(DynTensor::zeros(&[3]).and_then(|labels| labels.one_hot(1, huge)), says);
    assert_error(DynTensor::<f32>::zeros(&[1; 7]), "at most 6 axes");
}

#[test]
fn typed_ops_check_run_time_sizes() {
    let any = |sizes: &[usize]| zeros(sizes).typed::<s![Dyn, Dyn, Dyn]>().unwrap();
    assert_panics(|| any(&[1, 2, 3]) + any(&[1, 2, 4]), "add of [1, 2, 3] and [1, 2, 4]");
    assert_panics(|| any(&[1, 2, 2]).matmul(&any(&[5, 2, 2])), "the batches must be equal");
    assert_panics(|| any(&[1, 2, 3]).fit::<s![1, 2, 4]>(), "the shape is not [1, 2, 4]");
    assert_panics(|| any(&[1, 2, 3]).reshape::<s![Dyn, 4]>(), "reshape of [1, 2, 3]");
    assert_panics(
        || Linear::<4, 2>::init(&mut rng()).forward(any(&[1, 2, 3])),
        "linear of [1, 2, 3] and [2, 4]",
    );
    assert_panics(
        || Conv2d::<1, 1, 3>::init(&mut rng()).forward(any(&[1, 2, 3])),
        "input of size 2",
    );
    let norm = BatchNorm2d::<2>::init(&mut rng());
    assert_panics(|| norm.forward(any(&[3, 2, 2]).unsqueeze::<0>()), "must have 2 channels");
    assert_panics(
        || norm.forward(Tensor::<s![1, 2, 1, 1]>::zeros()),
        "more than one value per channel",
    );
}

#[test]
fn a_panic_is_at_the_callers_line() {
    #[derive(Module, Sequential)]
    struct Net((Relu, Linear<4, 2>));

    static PLACES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let (this_test, usual_hook) = (std::thread::current().id(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().id() == this_test {
            PLACES.lock().unwrap().push(panic.location().unwrap().to_string());
        }
        usual_hook(panic);
    }));

    let x = zeros(&[1, 3]).typed::<s![Dyn, Dyn]>().unwrap();
    let line = line!();
    assert_panics(|| &x * x.transpose::<0, 1>(), "mul");
    assert_panics(|| Net::init(&mut rng()).forward(x.clone()), "linear");
    assert_panics(|| cross_entropy(&x, &Tensor::from([3])), "label 3");
    let places = PLACES.lock().unwrap().clone();
    assert_eq!(places.len(), 3);
    for (place, line) in places.iter().zip(line + 1..) {
        assert!(place.starts_with(&format!("{}:{line}:", file!())), "{place}");
    }
}
