//! The dynamic module's errors and buffers. Its results are in `reference/thnn.rs`.

use shapewise::Result;
use shapewise::dynamic::*;
use shapewise::prelude::*;

use crate::common::{assert_error, rng};

const ZERO: Spatial = Spatial::all(0);
const ONE: Spatial = Spatial::all(1);
const TWO: Spatial = Spatial::all(2);

fn random(sizes: &[usize]) -> DynTensor {
    DynTensor::rand(sizes, &mut rng()).unwrap()
}

/// Checks that `call` fails with `expected`, and that it leaves its three outputs as they were.
#[track_caller]
fn refuses(
    expected: &str,
    call: impl FnOnce(&mut DynTensor, &mut DynTensor, &mut DynTensor<i64>) -> Result<()>,
) {
    let (mut weight, mut bias, mut indices) =
        (random(&[3, 2, 2, 2]), random(&[3]), DynTensor::full(&[50], 7).unwrap());
    assert_error(call(&mut weight, &mut bias, &mut indices), expected);
    assert_eq!((weight.sizes(), weight.to_vec()), (&[3, 2, 2, 2][..], random(&[24]).to_vec()));
    assert_eq!((bias.to_vec(), indices.to_vec()), (random(&[3]).to_vec(), vec![7; 50]));
}

#[test]
fn a_bad_window_is_named() {
    let x = random(&[2, 4, 4]);
    let pool = |expected, kernel, stride, padding| {
        refuses(expected, |y, _, at| {
            spatial_max_pooling_update_output(&x, y, at, kernel, stride, padding, false)
        });
        refuses(expected, |y, _, _| {
            spatial_average_pooling_update_output(&x, y, kernel, stride, padding, true, true)
        });
        refuses(expected, |y, _, _| {
            spatial_average_pooling_update_grad_input(
                &x, &x, y, kernel, stride, padding, false, true,
            )
        });
    };
    pool("of [2, 4, 4]: a stride of 0", TWO, Spatial { height: 1, width: 0 }, ZERO);
    pool("a kernel size of 0", ZERO, ONE, ZERO);
    pool("a padding of 2 is more than half the kernel size of 2", TWO, ONE, TWO);
    pool("a kernel of size 6", Spatial::all(6), ONE, ZERO);
    pool("a padding", Spatial::all(usize::MAX), ONE, Spatial::all(usize::MAX / 2));
    refuses(
        "spatial_dilated_max_pooling_update_output of [2, 4, 4]: a dilation of 0",
        |y, _, at| {
            spatial_dilated_max_pooling_update_output(&x, y, at, TWO, ONE, ZERO, ZERO, false)
        },
    );
    refuses("a 3d input needs 5 axes", |y, _, at| {
        volumetric_adaptive_max_pooling_update_output(&x, y, at, Volumetric::all(1))
    });
    refuses("frames, features", |y, _, at| {
        temporal_max_pooling_update_output(&random(&[4]), y, at, 2, 2)
    });
    refuses("an output size of 0", |y, _, _| {
        spatial_adaptive_average_pooling_update_output(&x, y, ZERO)
    });
    refuses("a width of 3", |y, _, _| feature_lp_pooling_update_output(&x, y, 2.0, 3, 1, false));
    refuses("a power of 0", |y, _, _| feature_lp_pooling_update_output(&x, y, 0.0, 2, 1, true));
    refuses("`batch_mode`", |y, _, _| {
        feature_lp_pooling_update_output(&random(&[4]), y, 2.0, 2, 1, true)
    });
    let fractional = |expected, pool_size, samples: DynTensor| {
        refuses(expected, |y, _, at| {
            spatial_fractional_max_pooling_update_output(&x, y, TWO, pool_size, at, &samples)
        });
    };
    fractional("a pool size of 4", Spatial::all(4), random(&[1, 2, 2]));
    fractional("the random samples must be [1, 2, 2]", TWO, random(&[1, 2, 3]));
    fractional("the random samples must be from 0 to 1", TWO, (random(&[1, 2, 2]) + 1.0).unwrap());
}

#[test]
fn sizes_that_overflow_are_named() {
    let (x, weight, huge) = (random(&[2, 4, 4]), random(&[2, 2, 2, 2]), Spatial::all(1 << 30));
    let at = DynTensor::zeros(x.sizes()).unwrap();
    refuses("with this `output_size`", |y, _, _| {
        spatial_adaptive_average_pooling_update_output(&x, y, huge)
    });
    refuses("with this `output_size`", |y, _, at| {
        spatial_adaptive_max_pooling_update_output(&x, y, at, huge)
    });
    refuses("with this `output_size`", |y, _, _| {
        spatial_max_unpooling_update_output(&x, y, &at, huge)
    });
    refuses("output size is over", |y, _, _| {
        spatial_max_unpooling_update_output(&x, y, &at, Spatial::all(usize::MAX))
    });
    refuses("with this `padding`", |y, _, _| {
        spatial_convolution_update_output(&x, y, &weight, None, TWO, ONE, huge)
    });
    refuses("with this `padding`", |y, _, _| {
        spatial_convolution_update_output(&x, y, &weight, None, TWO, huge, huge)
    });
    for stride in [huge, Spatial::all(usize::MAX)] {
        refuses("stride", |y, _, _| {
            spatial_full_convolution_update_output(&x, y, &weight, None, TWO, stride, ZERO, ZERO)
        });
    }
}

#[test]
fn a_bad_index_or_gradient_is_named() -> Result<()> {
    let (x, g) = (random(&[2, 4, 4]), random(&[2, 2, 2]));
    for wrong in [16, -1, i64::MIN] {
        let (at, expected) =
            (DynTensor::full(g.sizes(), wrong)?, &format!("{wrong} is not one of 16 pixels"));
        refuses(expected, |dx, _, _| {
            spatial_max_pooling_update_grad_input(&x, &g, dx, &at, TWO, TWO, ZERO, false)
        });
        refuses(expected, |dx, _, _| {
            spatial_adaptive_max_pooling_update_grad_input(&x, &g, dx, &at)
        });
        refuses(expected, |y, _, _| {
            spatial_max_unpooling_update_output(&g, y, &at, Spatial::all(4))
        });
        refuses(expected, |dx, _, _| {
            spatial_max_unpooling_update_grad_input(&g, &x, dx, &at, Spatial::all(4))
        });
    }
    let at = DynTensor::zeros(g.sizes())?;
    refuses("`grad_output` must be [2, 2, 2], not [2, 4, 4]", |dx, _, _| {
        spatial_max_pooling_update_grad_input(&x, &x, dx, &at, TWO, TWO, ZERO, false)
    });
    refuses("`indices` must be [2, 4, 4], not [2, 2, 2]", |dx, _, _| {
        spatial_adaptive_max_pooling_update_grad_input(&x, &x, dx, &at)
    });
    refuses("`grad_output` must be [2] and then 2 sizes", |dx, _, _| {
        spatial_adaptive_average_pooling_update_grad_input(&x, &random(&[3, 2, 2]), dx)
    });
    let (volume, at) = (random(&[1, 2, 2, 2]), DynTensor::zeros(&[1, 2, 2, 2])?);
    for (expected, stride) in [("a stride of 0", 0), ("2 windows of stride 4", 4)] {
        let [size, stride, padding] = [4, stride, 0].map(Volumetric::all);
        refuses(expected, |y, _, _| {
            volumetric_max_unpooling_update_output(&volume, y, &at, size, stride, padding)
        });
    }
    Ok(())
}

#[test]
fn a_window_of_padding_only_has_no_gradient() -> Result<()> {
    let (x, dilation, (mut y, mut at, mut dx)) =
        (random(&[1, 2, 2]), Spatial::all(3), Default::default());
    spatial_dilated_max_pooling_update_output(&x, &mut y, &mut at, TWO, ONE, ONE, dilation, false)?;
    spatial_dilated_max_pooling_update_grad_input(
        &x,
        &random(y.sizes()),
        &mut dx,
        &at,
        TWO,
        ONE,
        ONE,
        dilation,
        false,
    )?;
    assert_eq!((at.to_vec(), dx.to_vec()), (vec![-1], vec![0.0; 4]));
    Ok(())
}

#[test]
fn a_bad_weight_is_named_and_neither_sum_changes() {
    let (x, g) = (random(&[2, 4, 4]), random(&[3, 3, 3]));
    refuses(
        "`weight` must be [outputs, 2] and then [2, 2], or [outputs, 8], not [3, 5, 2, 2]",
        |y, _, _| {
            spatial_convolution_update_output(&x, y, &random(&[3, 5, 2, 2]), None, TWO, ONE, ZERO)
        },
    );
    refuses("the bias must be [3], not [2]", |y, _, _| {
        spatial_convolution_update_output(
            &x,
            y,
            &random(&[3, 8]),
            Some(&random(&[2])),
            TWO,
            ONE,
            ZERO,
        )
    });
    refuses("`weight` must be [outputs, 4]", |y, _, _| {
        linear_update_output(&x, y, &random(&[3, 5]), None)
    });
    refuses("`weight` must be [outputs, 8], not [3, 9]", |y, _, _| {
        temporal_convolution_update_output(&x, y, &random(&[3, 9]), None, 2, 1)
    });
    refuses("`grad_output` must be [3, 3, 3]", |dw, db, _| {
        spatial_convolution_acc_grad_parameters(&x, &x, dw, Some(db), TWO, ONE, ZERO, 1.0)
    });
    refuses("`grad_bias` must be [3], not [4]", |dw, _, _| {
        spatial_convolution_acc_grad_parameters(
            &x,
            &g,
            dw,
            Some(&mut random(&[4])),
            TWO,
            ONE,
            ZERO,
            1.0,
        )
    });
    refuses("`grad_weight` must be [outputs, 4]", |dw, db, _| {
        linear_acc_grad_parameters(&x, &g, dw, Some(db), 1.0)
    });
}

#[test]
fn no_gradient_is_dropped_in_silence() -> Result<()> {
    let layer = Linear::<4, 3>::init(&mut rng());
    let (x, weight) = (Tensor::<s![2, 4]>::rand(&mut rng()), layer.weight.as_dyn());
    refuses("`weight` is tracked", |y, _, _| linear_update_output(x.as_dyn(), y, weight, None));

    let mut y = DynTensor::zeros(&[2, 3])?.tracked();
    no_grad(|| linear_update_output(x.as_dyn(), &mut y, weight, Some(layer.bias.as_dyn())))?;
    assert!(!y.is_tracked());
    assert_eq!(y.typed::<s![2, 3]>()?.to_vec(), layer.forward(x).to_vec());
    Ok(())
}

#[test]
fn a_plan_refuses_the_calls() {
    let pool = |x: Tensor<s![1, 2, 2]>| {
        let mut y = DynTensor::default();
        spatial_adaptive_average_pooling_update_output(x.as_dyn(), &mut y, ONE).unwrap();
        y.typed::<s![1, 1, 1]>().unwrap()
    };
    assert_error(Plan::from_fn(pool, Tensor::zeros()), "reads values that depend on the input");
}

#[test]
fn a_clone_of_an_output_keeps_its_values() -> Result<()> {
    let (x, mut y) = (random(&[2, 4, 4]), DynTensor::default());
    spatial_adaptive_average_pooling_update_output(&x, &mut y, TWO)?;
    let (kept, values) = (y.clone(), y.to_vec());
    spatial_adaptive_average_pooling_update_output(&(x + 1.0)?, &mut y, TWO)?;
    assert!(kept.to_vec() == values && y.to_vec() != values);
    Ok(())
}

#[test]
fn the_volumetric_fractional_pool_has_the_time_last() -> Result<()> {
    let (x, samples) =
        (DynTensor::from_fn(&[1, 3, 4, 6], |at| at as f32)?, DynTensor::zeros(&[1, 1, 3])?);
    let (size, pool) = (Volumetric { time: 3, height: 1, width: 2 }, Volumetric::all(2));
    let (mut y, mut at) = (DynTensor::default(), DynTensor::default());
    volumetric_fractional_max_pooling_update_output(&x, &mut y, size, pool, &mut at, &samples)?;
    assert_eq!((y.sizes(), at.to_vec()), (&[1, 1, 2, 3][..], vec![55, 57, 59, 67, 69, 71]));
    Ok(())
}

#[test]
fn indices_in_thnns_own_formats_are_refused() -> Result<()> {
    let (frames, g) = (random(&[4, 1]), random(&[2, 1]));
    let within_windows = DynTensor::from_vec(&[2, 1], vec![1, 0])?;
    refuses("0 is not in the window of output 1", |y, _, _| {
        temporal_max_pooling_update_grad_input(&frames, &g, y, &within_windows, 2, 2)
    });
    let (image, g) = (random(&[1, 2, 4]), random(&[1, 1, 2]));
    let from_one = DynTensor::from_vec(&[1, 1, 2], vec![2, 3])?;
    refuses("2 is not in the window of output 0", |y, _, _| {
        spatial_max_pooling_update_grad_input(&image, &g, y, &from_one, TWO, TWO, ZERO, false)
    });
    Ok(())
}
