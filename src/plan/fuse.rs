//! Fuses a bias, a residual, `relu` or `relu6`, and a small max pool into the layer that they follow.

use super::graph::{Graph, Id, Kind, Sums};
use crate::kernels::conv::geometry::{Geometry, Span};
use crate::kernels::elementwise::{Binary, Unary};
use crate::kernels::gemm::can_pool;
use crate::kernels::gemm::epilogue::Clip;
use crate::ops::pool::max_pool::MaxPool;
use crate::tensor::Op;

pub fn fuse(graph: &mut Graph) {
    let uses = graph.uses();
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        match *node.inputs {
            [from] => {
                let _ =
                    fuse_clip(graph, &uses, id, from).or_else(|| fuse_pool(graph, &uses, id, from));
            }
            // The later layer is tried first: the other's output is then there when it runs.
            [a, b] if node.op_as() == Some(&Binary::Add) => {
                let _ = fuse_add(graph, &uses, id, a.max(b), a.min(b))
                    || fuse_add(graph, &uses, id, a.min(b), a.max(b));
            }
            _ => {}
        }
    }
}

fn fuse_clip(graph: &mut Graph, uses: &[usize], id: Id, from: Id) -> Option<()> {
    let function = *graph.nodes[id].op_as::<Unary>()?;
    let clip = match function {
        Unary::Relu => Clip::Relu,
        Unary::Relu6 => Clip::Relu6,
        _ => return None,
    };
    // Clipping and pooling give the same in either order.
    let Kind::Layer(layer) = &graph.nodes[from].kind else { return None };
    (uses[from] == 1 && layer.clip == Clip::None)
        .then(|| graph.absorb(from, id, function.name()).clip = clip)
}

/// A pool of 2×2 pixels that neither overlap nor reach past the image.
fn fuse_pool(graph: &mut Graph, uses: &[usize], id: Id, from: Id) -> Option<()> {
    let &MaxPool(Geometry { input, output, windows }) = graph.nodes[id].op_as()?;
    let Kind::Layer(layer) = &graph.nodes[from].kind else { return None };
    let Sums::Conv(conv) = layer.sums else { return None };
    let tiles = |window: &Span, size| {
        (window.kernel, window.stride, window.padding, window.dilation) == (size, size, [0; 2], 1)
    };
    let halves =
        [1, 2].iter().all(|&axis| tiles(&windows[axis], 2) && output[axis] == input[axis] / 2);
    let is_alone = uses[from] == 1 && graph.nodes[from].inputs.len() == 1 && !layer.pooled;
    let fits = conv.groups == 1 && can_pool(&conv.patches::<f32>(&[], 1).0.depth);
    (halves && tiles(&windows[0], 1) && is_alone && fits)
        .then(|| graph.absorb(from, id, "max_pool").pooled = true)
}

fn fuse_add(graph: &mut Graph, uses: &[usize], id: Id, from: Id, other: Id) -> bool {
    if graph.open_layer(from, uses).is_none() {
        return false;
    }
    if let Some(bias) = per_channel(graph, other) {
        let layer = graph.absorb(from, id, "bias");
        layer.bias.resize(bias.len(), 0.0);
        layer.bias.iter_mut().zip(bias).for_each(|(own, added)| *own += added);
    } else if graph.nodes[from].inputs.len() == 1 {
        graph.absorb(from, id, "add");
        graph.nodes[id].inputs.push(other);
    } else {
        return false;
    }
    true
}

/// The value for each channel, if `id` is a constant that varies along no other axis.
fn per_channel(graph: &Graph, id: Id) -> Option<Vec<f32>> {
    let Kind::Constant(array) = &graph.nodes[id].kind else { return None };
    let (sizes, strides) = (array.sizes(), array.layout.strides);
    let is_bias = array.len() > 0
        && (0..sizes.len()).all(|axis| axis == 1 || sizes[axis] == 1 || strides[axis] == 0);
    is_bias.then(|| (0..sizes[1]).map(|channel| array.strided()[channel * strides[1]]).collect())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_faithful, conv, graph_of, names, random};
    use super::*;
    use crate::shape::WindowSizes;
    use crate::{DynTensor, Result};

    fn fused(model: impl Fn(DynTensor) -> Result<DynTensor>) -> Vec<String> {
        assert_faithful(&[2, 3, 5, 5], &model);
        let mut graph = graph_of(&[2, 3, 5, 5], model);
        fuse(&mut graph);
        names(&graph)
    }

    #[test]
    fn a_residual_block_is_one_step() {
        let bias = random(&[3, 1, 1]).broadcast(&[2, 3, 5, 5]).unwrap();
        assert_eq!(
            fused(|x| (((conv(&x, 3, 1)? + &bias)? + 0.5)? + x)?.relu()),
            ["conv + bias + bias + add + relu"]
        );
    }

    #[test]
    fn a_pool_of_four_pixels_is_part_of_its_convolution() {
        let pool = |x: DynTensor, window: WindowSizes| x.max_pool(&[window.with_stride(2); 2]);
        let [two, three] = [2, 3].map(WindowSizes::new);
        assert_eq!(fused(|x| pool(conv(&x, 20, 1)?.relu6()?, two)), ["conv + relu6 + max_pool"]);
        assert_eq!(
            fused(|x| pool(conv(&x, 3, 1)?, two)?.relu()? + 1.0),
            ["conv + max_pool + relu", "add"]
        );
        for other in [three, two.with_ceil_mode(true), two.with_padding(1)] {
            assert_eq!(fused(|x| pool(conv(&x, 3, 1)?, other)), ["conv", "max_pool"]);
        }
        assert_eq!(fused(|x| pool((conv(&x, 3, 1)? + x)?, two)), ["conv + add", "max_pool"]);
    }

    #[test]
    fn the_later_of_two_layers_takes_the_sum() {
        assert_eq!(fused(|x| conv(&x, 3, 1)? + conv(&x, 3, 3)?), ["conv", "depthwise + add"]);
    }

    #[test]
    fn nothing_is_fused_past_an_activation_or_a_second_reader() {
        assert_eq!(fused(|x| conv(&x, 3, 1)?.relu()? + x), ["conv + relu", "add"]);
        assert_eq!(fused(|x| conv(&x, 3, 1).and_then(|y| &y + &y)), ["conv", "add"]);
        assert_eq!(fused(|x| (conv(&x, 3, 1)? + &x)? + x), ["conv + add", "add"]);
    }
}
