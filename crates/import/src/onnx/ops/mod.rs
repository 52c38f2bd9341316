//! The table of ops. Each becomes ops of the graph, as the specification of its opset says.

mod activations;
mod arithmetic;
mod attention;
mod constants;
mod control;
mod einsum;
mod indexing;
mod layout;
mod loss;
mod matmul;
mod ml;
pub mod norm;
pub mod quantized;
mod recurrent;
mod reduce;
mod resize;
mod signal;
mod trees;
mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

use shapewise::plan::import::Value;
use shapewise::runtime::{Binary, Comparison, Reduction, Unary};

use super::convert::Tensor;
use super::node::Node;
use crate::error::Outcome;

/// What an op's function returns.
trait Outputs {
    fn tensors(self, node: &Node<'_, '_>) -> Vec<Tensor>;
}

impl Outputs for Value {
    fn tensors(self, node: &Node<'_, '_>) -> Vec<Tensor> {
        node.typed(vec![self])
    }
}

impl Outputs for Vec<Value> {
    fn tensors(self, node: &Node<'_, '_>) -> Vec<Tensor> {
        node.typed(self)
    }
}

impl Outputs for Tensor {
    fn tensors(self, _: &Node<'_, '_>) -> Vec<Tensor> {
        vec![self]
    }
}

impl Outputs for Vec<Tensor> {
    fn tensors(self, _: &Node<'_, '_>) -> Vec<Tensor> {
        self
    }
}

type Convert = fn(&Node<'_, '_>) -> Outcome<Vec<Tensor>>;

pub struct Entry {
    name: &'static str,
    convert: Convert,
    note: &'static str,
}

impl Entry {
    pub fn run(&self, node: &Node<'_, '_>) -> Outcome<Vec<Tensor>> {
        const MOVES: &str = "DepthToSpace Flatten Gather MaxPool Reshape Slice SpaceToDepth Split Squeeze Transpose Unsqueeze";
        match MOVES.split(' ').any(|own| own == self.name) {
            true => quantized::moved(node, self.convert),
            false => (self.convert)(node),
        }
    }
}

/// Each row has a name, a function with its arguments after the node, and perhaps a note.
macro_rules! table {
    ($($name:literal $($function:ident)::+ $(($($argument:expr),*))? $(: $note:literal)?;)*) => {
        &[$(Entry {
            name: $name,
            convert: |node| $($function)::+(node $($(, $argument)*)?).map(|outputs| outputs.tensors(node)),
            note: concat!($($note)?),
        }),*]
    };
}

const ALL: &[Entry] = table! {
    "Abs" arithmetic::abs;
    "Acos" arithmetic::unary(Unary::Acos);
    "Acosh" arithmetic::unary(Unary::Acosh);
    "Add" arithmetic::binary(Binary::Add);
    "AffineGrid" resize::affine_grid;
    "And" arithmetic::logic(Binary::Minimum);
    "ArgMax" reduce::position(Reduction::Max);
    "ArgMin" reduce::position(Reduction::Min);
    "Asin" arithmetic::unary(Unary::Asin);
    "Asinh" arithmetic::unary(Unary::Asinh);
    "Atan" arithmetic::unary(Unary::Atan);
    "Atanh" arithmetic::unary(Unary::Atanh);
    "Attention" attention::attention;
    "AveragePool" windows::average_pool: "one to three spatial axes, as have the other pools and convolutions";
    "BatchNormalization" norm::batch: "not in training mode";
    "BlackmanWindow" constants::window([0.42, 0.5, 0.08]);
    "Cast" arithmetic::cast;
    "CastLike" arithmetic::cast_like;
    "CausalConvWithState" windows::causal_conv;
    "Ceil" arithmetic::unary(Unary::Ceil);
    "Celu" activations::celu;
    "CenterCropPad" layout::center_crop_pad;
    "Clip" activations::clip;
    "Col2Im" windows::col2im;
    "Compress" indexing::compress: "a constant condition";
    "Concat" layout::concat;
    "Constant" constants::constant: "not sparse";
    "ConstantOfShape" constants::of_shape;
    "Conv" windows::conv;
    "ConvInteger" quantized::conv_integer: "only on a host";
    "ConvTranspose" windows::conv_transpose;
    "Cos" arithmetic::unary(Unary::Cos);
    "Cosh" arithmetic::unary(Unary::Cosh);
    "CumProd" reduce::cumulative(true);
    "CumSum" reduce::cumulative(false);
    "DFT" signal::dft;
    "DepthToSpace" layout::depth_to_space;
    "DequantizeLinear" quantized::dequantize_linear;
    "Div" arithmetic::div: "an integer divisor of 0 is an error";
    "Dropout" activations::dropout: "not in training mode, unless its ratio is 0";
    "DynamicQuantizeLinear" quantized::dynamic_quantize;
    "Einsum" einsum::einsum: "floats";
    "Elu" activations::elu;
    "Equal" arithmetic::compare(Comparison::Eq);
    "Erf" arithmetic::unary(Unary::Erf);
    "Exp" arithmetic::unary(Unary::Exp);
    "Expand" layout::expand;
    "EyeLike" constants::eye_like;
    "Flatten" layout::flatten;
    "Floor" arithmetic::unary(Unary::Floor);
    "GRU" recurrent::gru;
    "Gather" indexing::gather;
    "GatherElements" indexing::gather_elements;
    "GatherND" indexing::gather_nd;
    "Gelu" activations::gelu;
    "Gemm" matmul::gemm;
    "GlobalAveragePool" windows::global_average_pool;
    "GlobalLpPool" windows::global_lp_pool;
    "GlobalMaxPool" windows::global_max_pool;
    "Greater" arithmetic::compare(Comparison::Gt);
    "GreaterOrEqual" arithmetic::compare(Comparison::Ge);
    "GridSample" resize::grid_sample;
    "GroupNormalization" norm::group;
    "HammingWindow" constants::window([25.0 / 46.0, 21.0 / 46.0, 0.0]): "before opset 29";
    "HannWindow" constants::window([0.5, 0.5, 0.0]);
    "HardSigmoid" activations::hard_sigmoid;
    "HardSwish" arithmetic::unary(Unary::Hardswish);
    "Hardmax" reduce::hardmax;
    "Identity" layout::identity;
    "If" control::branch: "a constant condition, or branches that give the same shapes";
    "InstanceNormalization" norm::instance;
    "IsInf" arithmetic::is_inf;
    "IsNaN" arithmetic::is_nan;
    "LRN" norm::local_response;
    "LSTM" recurrent::lstm: "no `input_forget`";
    "LayerNormalization" norm::layer(true);
    "LeakyRelu" activations::leaky_relu;
    "Less" arithmetic::compare(Comparison::Lt);
    "LessOrEqual" arithmetic::compare(Comparison::Le);
    "Log" arithmetic::unary(Unary::Ln);
    "LogSoftmax" reduce::softmax(true);
    "Loop" control::repeat: "unrolled, so its count and its conditions must be constants";
    "LpNormalization" norm::lp;
    "LpPool" windows::lp_pool;
    "MatMul" matmul::matmul;
    "MatMulInteger" quantized::matmul_integer;
    "Max" arithmetic::variadic(Binary::Maximum);
    "MaxPool" windows::max_pool;
    "MaxUnpool" windows::max_unpool: "no `output_shape` but the natural one";
    "Mean" arithmetic::mean;
    "MeanVarianceNormalization" norm::mean_variance;
    "MelWeightMatrix" signal::mel_weights;
    "Min" arithmetic::variadic(Binary::Minimum);
    "Mish" activations::mish;
    "Mod" arithmetic::modulo: "not `f64`; of floats only on a host";
    "Mul" arithmetic::binary(Binary::Mul);
    "Neg" arithmetic::neg;
    "NegativeLogLikelihoodLoss" loss::negative_log_likelihood;
    "NonZero" indexing::non_zero: "of a constant";
    "Not" arithmetic::not;
    "OneHot" indexing::one_hot;
    "Or" arithmetic::logic(Binary::Maximum);
    "PRelu" activations::prelu;
    "Pad" layout::pad;
    "Pow" arithmetic::pow;
    "QLinearConv" quantized::conv;
    "QLinearMatMul" quantized::matmul;
    "QuantizeLinear" quantized::quantize_linear;
    "RMSNormalization" norm::layer(false);
    "RNN" recurrent::rnn;
    "Range" constants::range;
    "Reciprocal" arithmetic::reciprocal;
    "ReduceL1" reduce::along_axes(18, reduce::l1);
    "ReduceL2" reduce::along_axes(18, reduce::l2);
    "ReduceLogSum" reduce::along_axes(18, reduce::log_sum);
    "ReduceLogSumExp" reduce::along_axes(18, reduce::log_sum_exp);
    "ReduceMax" reduce::along_axes(18, |node, x, axes| node.reduce(Reduction::Max, x, axes));
    "ReduceMean" reduce::along_axes(18, reduce::mean);
    "ReduceMin" reduce::along_axes(18, |node, x, axes| node.reduce(Reduction::Min, x, axes));
    "ReduceProd" reduce::along_axes(18, |node, x, axes| node.reduce(Reduction::Product, x, axes));
    "ReduceSum" reduce::along_axes(13, |node, x, axes| node.sum(x, axes));
    "ReduceSumSquare" reduce::along_axes(18, |node, x, axes| node.sum(node.mul(x, x)?, axes));
    "Relu" activations::relu;
    "Reshape" layout::reshape;
    "Resize" resize::resize: "with `align_corners`, a scale must give a whole size";
    "ReverseSequence" indexing::reverse_sequence;
    "RotaryEmbedding" attention::rotary;
    "Round" arithmetic::unary(Unary::Round);
    "STFT" signal::stft;
    "Scan" control::scan: "unrolled; from opset 9";
    "Scatter" indexing::scatter_elements;
    "ScatterElements" indexing::scatter_elements: "no reduction but `add`";
    "ScatterND" indexing::scatter_nd: "no reduction but `add`";
    "Selu" activations::selu;
    "Shape" constants::shape;
    "Shrink" activations::shrink;
    "Sigmoid" arithmetic::unary(Unary::Sigmoid);
    "Sign" arithmetic::sign;
    "Sin" arithmetic::unary(Unary::Sin);
    "Sinh" arithmetic::unary(Unary::Sinh);
    "Size" constants::size;
    "Slice" indexing::slice;
    "Softmax" reduce::softmax(false);
    "SoftmaxCrossEntropyLoss" loss::cross_entropy;
    "Softplus" activations::softplus;
    "Softsign" activations::softsign;
    "SpaceToDepth" layout::space_to_depth;
    "Split" layout::split;
    "Sqrt" arithmetic::unary(Unary::Sqrt);
    "Squeeze" layout::squeeze;
    "Sub" arithmetic::binary(Binary::Sub);
    "Sum" arithmetic::variadic(Binary::Add);
    "Swish" activations::swish(1.0);
    "Tan" arithmetic::unary(Unary::Tan);
    "Tanh" arithmetic::unary(Unary::Tanh);
    "TensorScatter" indexing::tensor_scatter;
    "ThresholdedRelu" activations::thresholded_relu;
    "Tile" layout::tile;
    "TopK" reduce::top_k;
    "Transpose" layout::transpose;
    "Trilu" indexing::triangle;
    "Unsqueeze" layout::unsqueeze;
    "Upsample" resize::upsample;
    "Where" arithmetic::choose;
    "Xor" arithmetic::compare(Comparison::Ne);

    "ai.onnx.ml.ArrayFeatureExtractor" ml::features;
    "ai.onnx.ml.Binarizer" ml::binarize;
    "ai.onnx.ml.LinearClassifier" ml::linear_classifier: "integer labels, and a row of coefficients for each";
    "ai.onnx.ml.LinearRegressor" ml::linear_regressor;
    "ai.onnx.ml.Normalizer" ml::normalize: "not `MAX`";
    "ai.onnx.ml.Scaler" ml::scale;
    "ai.onnx.ml.TreeEnsembleClassifier" trees::classifier: "integer labels, and `f32` thresholds";
    "ai.onnx.ml.TreeEnsembleRegressor" trees::regressor: "`f32` thresholds";
    "ai.onnx.ml.ZipMap" ml::zip_map: "gives a tensor, with a column for each label";

    "com.microsoft.BiasGelu" activations::with_bias(Unary::Gelu);
    "com.microsoft.DequantizeLinear" quantized::dequantize_linear;
    "com.microsoft.FastGelu" activations::with_bias(Unary::GeluTanh);
    "com.microsoft.FusedConv" activations::fused(windows::conv);
    "com.microsoft.Gelu" arithmetic::unary(Unary::Gelu);
    "com.microsoft.QGemm" quantized::gemm;
    "com.microsoft.QLinearAdd" quantized::binary(Binary::Add);
    "com.microsoft.QLinearAveragePool" quantized::unary(windows::average_pool): "channels first";
    "com.microsoft.QLinearConcat" quantized::concat;
    "com.microsoft.QLinearGlobalAveragePool" quantized::unary(windows::global_average_pool): "channels first";
    "com.microsoft.QLinearLeakyRelu" quantized::unary(activations::leaky_relu);
    "com.microsoft.QLinearMul" quantized::binary(Binary::Mul);
    "com.microsoft.QLinearSigmoid" quantized::unary(|node| arithmetic::unary(node, Unary::Sigmoid));
    "com.microsoft.QLinearSoftmax" quantized::unary(quantized::softmax);
    "com.microsoft.QuantizeLinear" quantized::quantize_linear;
    "com.microsoft.QuickGelu" activations::swish(1.702);
};

pub fn find(op: &str) -> Option<&'static Entry> {
    static BY_NAME: LazyLock<HashMap<&str, &Entry>> =
        LazyLock::new(|| ALL.iter().map(|own| (own.name, own)).collect());
    BY_NAME.get(op).copied()
}

/// What a summary calls the steps of the op `name`: `max_pool` for `MaxPool`.
pub fn step_name(name: &str) -> String {
    let (mut own, mut follows_lowercase) = (String::new(), false);
    for letter in name.chars() {
        own.extend((follows_lowercase && letter.is_uppercase()).then_some('_'));
        own.extend(letter.to_lowercase());
        follows_lowercase = letter.is_lowercase();
    }
    own
}

/// Each op that can be imported, with its limits, as a Markdown table.
pub fn supported_ops() -> String {
    let rows: String = ALL
        .iter()
        .map(|own| format!("| `{}` | {} |\n", own.name, own.note).replace("|  |", "| |"))
        .collect();
    format!("| op | notes |\n| --- | --- |\n{rows}")
}
