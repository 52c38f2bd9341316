//! The ops that can be imported, each with its types and its conversion.

mod activations;
mod arithmetic;
mod conversions;
mod indexing;
mod layers;
mod layout;
mod reduce;
mod resize;
mod sequences;
mod signal;

use shapewise::plan::import::Value;
use shapewise::runtime::{Binary, Comparison, Operation, Reduction, Unary};

use super::node::{Node, RELU};
use super::schema::Type;
use super::variables;
use crate::error::{Outcome, need, unsupported};

/// What a conversion gives. It is `None` if the node's outputs are no tensors.
pub struct Outputs(Option<Vec<Value>>);

impl From<Value> for Outputs {
    fn from(value: Value) -> Self {
        Self(Some(vec![value]))
    }
}

impl From<Vec<Value>> for Outputs {
    fn from(values: Vec<Value>) -> Self {
        Self(Some(values))
    }
}

impl From<()> for Outputs {
    fn from((): ()) -> Self {
        Self(None)
    }
}

pub struct Entry {
    name: &'static str,
    /// What the operand of this number may hold. If there are none, the conversion checks.
    types: (usize, &'static [Type]),
    /// The most operands that the conversion reads.
    operands: usize,
    /// Its member of the union `BuiltinOptions`, and how many of that one's fields the conversion knows.
    options: (u8, usize),
    convert: fn(&mut Node<'_, '_>) -> Outcome<Outputs>,
    note: &'static str,
}

const ANY: usize = usize::MAX;

/// `NAME(operands) [types] of OPERAND, options (kind, fields) => conversion, "note";`
macro_rules! entries {
    ($($name:ident($operands:expr) [$($types:tt)*] $(of $of:literal)? $(, options $options:expr)? => |$node:ident| $convert:expr $(, $note:literal)?;)*) => {
        pub static ALL: &[Entry] = &[$(Entry {
            name: stringify!($name),
            types: (entries!(@or $($of,)? 0), entries!(@types $($types)*)),
            operands: $operands,
            options: entries!(@or $($options,)? (0, 0)),
            convert: |$node| $convert.map(Outputs::from),
            note: entries!(@or $($note,)? ""),
        }),*];
    };
    (@or $first:expr $(, $other:expr)?) => { $first };
    (@types ..) => { entries!(@types F32 I8 U8 I16 I32 I64 BOOL) };
    (@types $($type:ident)*) => { &[$(Type::$type),*] };
}

entries! {
    CONV_2D(3) [F32 I8 U8 I16], options (1, 7) => |node| layers::conv(node), "also in groups";
    DEPTHWISE_CONV_2D(3) [F32 I8 U8 I16], options (2, 7) => |node| layers::depthwise_conv(node);
    TRANSPOSE_CONV(4) [F32 I8 U8 I16] of 2, options (49, 5) => |node| layers::transpose_conv(node);
    Convolution2DTransposeBias(3) [F32] => |node| layers::transpose_conv_with_bias(node), "MediaPipe's custom op";
    FULLY_CONNECTED(3) [F32 I8 U8 I16], options (8, 5) => |node| layers::fully_connected(node);
    BATCH_MATMUL(2) [F32 I8 I16], options (101, 3) => |node| layers::batch_matmul(node);
    SVDF(5) [F32 I8], options (6, 3) => |node| sequences::svdf(node), "with a state of `i8` or `i16`";
    UNIDIRECTIONAL_SEQUENCE_LSTM(24) [F32 I8 I16], options (71, 6) => |node| sequences::lstm(node),
        "as in TFLite Micro: with no peephole, projection, layer norm or coupled gates";

    AVERAGE_POOL_2D(1) [F32 I8 U8 I16], options (5, 6) => |node| reduce::average_pool(node);
    MAX_POOL_2D(1) [F32 I8 U8 I16], options (5, 6) => |node| reduce::max_pool(node);
    L2_POOL_2D(1) [F32], options (5, 6) => |node| reduce::l2_pool(node);
    MEAN(2) [F32 I8 U8 I16], options (27, 1) => |node| reduce::sum(node, true);
    SUM(2) [F32 I8 I16 I32], options (27, 1) => |node| reduce::sum(node, false);
    REDUCE_MAX(2) [F32 I8 U8 I16 I32], options (27, 1) => |node| reduce::fold(node, Reduction::Max);
    REDUCE_MIN(2) [F32 I8 U8 I16 I32], options (27, 1) => |node| reduce::fold(node, Reduction::Min);
    REDUCE_PROD(2) [F32 I32], options (27, 1) => |node| reduce::fold(node, Reduction::Product);
    REDUCE_ALL(2) [BOOL], options (27, 1) => |node| reduce::fold(node, Reduction::Min);
    REDUCE_ANY(2) [BOOL], options (27, 1) => |node| reduce::fold(node, Reduction::Max);
    ARG_MAX(2) [F32 I8 U8 I32], options (40, 1) => |node| reduce::position(node, Reduction::Max);
    ARG_MIN(2) [F32 I8 U8 I32], options (57, 1) => |node| reduce::position(node, Reduction::Min);
    CUMSUM(2) [F32 I8 I32], options (102, 2) => |node| reduce::cumsum(node);
    SOFTMAX(1) [F32 I8 U8 I16], options (9, 1) => |node| reduce::softmax(node), "also from `i8` to `i16`";
    LOG_SOFTMAX(1) [F32 I8] => |node| reduce::log_softmax(node);
    L2_NORMALIZATION(1) [F32 I8 U8], options (12, 1) => |node| reduce::l2_normalization(node);

    ADD(2) [F32 I8 U8 I16 I32 I64], options (11, 2) => |node| arithmetic::binary(node, Operation::Add);
    SUB(2) [F32 I8 U8 I16 I32 I64], options (28, 2) => |node| arithmetic::binary(node, Operation::Sub);
    MUL(2) [F32 I8 U8 I16 I32 I64], options (21, 1) => |node| arithmetic::binary(node, Operation::Mul);
    DIV(2) [F32 I8 I16 I32], options (29, 1) => |node| arithmetic::binary(node, Operation::Div), "an integer divisor of 0 is an error";
    FLOOR_DIV(2) [F32 I32] => |node| arithmetic::binary(node, Operation::FloorDiv), "an integer divisor of 0 is an error";
    FLOOR_MOD(2) [F32 I32] => |node| arithmetic::binary(node, Operation::FloorMod), "an integer divisor of 0 is an error";
    MAXIMUM(2) [F32 I8 U8 I16 I32 I64] => |node| arithmetic::binary(node, Operation::Maximum);
    MINIMUM(2) [F32 I8 U8 I16 I32 I64] => |node| arithmetic::binary(node, Operation::Minimum);
    SQUARED_DIFFERENCE(2) [F32 I8 I16 I32] => |node| arithmetic::binary(node, Operation::SquaredDifference);
    PRELU(2) [F32 I8 U8 I16] => |node| arithmetic::binary(node, Operation::Prelu);
    POW(2) [F32] => |node| arithmetic::real(node, Binary::Pow);
    ATAN2(2) [F32] => |node| arithmetic::real(node, Binary::Atan2);
    ADD_N(ANY) [F32 I8] => |node| arithmetic::add_n(node);
    EQUAL(2) [F32 I8 I32 I64 BOOL] => |node| arithmetic::compare(node, Comparison::Eq);
    NOT_EQUAL(2) [F32 I8 I32 I64 BOOL] => |node| arithmetic::compare(node, Comparison::Ne);
    LESS(2) [F32 I8 I32 I64] => |node| arithmetic::compare(node, Comparison::Lt);
    LESS_EQUAL(2) [F32 I8 I32 I64] => |node| arithmetic::compare(node, Comparison::Le);
    GREATER(2) [F32 I8 I32 I64] => |node| arithmetic::compare(node, Comparison::Gt);
    GREATER_EQUAL(2) [F32 I8 I32 I64] => |node| arithmetic::compare(node, Comparison::Ge);
    LOGICAL_AND(2) [BOOL] => |node| arithmetic::logical(node, false);
    LOGICAL_OR(2) [BOOL] => |node| arithmetic::logical(node, true);
    LOGICAL_NOT(1) [BOOL] => |node| arithmetic::not(node);
    SELECT(3) [..] of 1 => |node| arithmetic::select(node, true);
    SELECT_V2(3) [..] of 1 => |node| arithmetic::select(node, false);

    RELU(1) [F32 I8 U8 I16] => |node| activations::relu(node, RELU);
    RELU6(1) [F32 I8 U8 I16] => |node| activations::relu6(node);
    RELU_N1_TO_1(1) [F32 I8] => |node| activations::relu(node, [-1.0, 1.0]);
    RELU_0_TO_1(1) [F32 I8] => |node| activations::relu(node, [0.0, 1.0]);
    LEAKY_RELU(1) [F32 I8 U8 I16], options (75, 1) => |node| activations::leaky_relu(node);
    ABS(1) [F32 I8 I16] => |node| activations::abs(node);
    LOGISTIC(1) [F32 I8 U8 I16] => |node| activations::gate(node, false);
    TANH(1) [F32 I8 U8 I16] => |node| activations::gate(node, true);
    HARD_SWISH(1) [F32 I8 U8] => |node| activations::hard_swish(node);
    ELU(1) [F32 I8] => |node| activations::elu(node);
    GELU(1) [F32 I8], options (116, 1) => |node| activations::gelu(node);
    RSQRT(1) [F32 I8] => |node| activations::rsqrt(node), "a negative `i8` is an error";
    EXP(1) [F32 I8] => |node| activations::exp(node);
    LOG(1) [F32] => |node| activations::real(node, Unary::Ln);
    SQRT(1) [F32] => |node| activations::real(node, Unary::Sqrt);
    SQUARE(1) [F32] => |node| activations::real(node, Unary::Square);
    NEG(1) [F32] => |node| activations::real(node, Unary::Negate);
    SIGN(1) [F32] => |node| activations::real(node, Unary::Sign);
    SIN(1) [F32] => |node| activations::real(node, Unary::Sin);
    COS(1) [F32] => |node| activations::real(node, Unary::Cos);
    FLOOR(1) [F32] => |node| activations::real(node, Unary::Floor);
    CEIL(1) [F32] => |node| activations::real(node, Unary::Ceil);
    ROUND(1) [F32] => |node| activations::real(node, Unary::Round);

    QUANTIZE(1) [F32 I8 U8 I16 I32] => |node| conversions::quantize(node), "to `i8`, `u8`, `i16` or, from integers, `i32`";
    DEQUANTIZE(1) [F16 I8 U8 I16] => |node| conversions::dequantize(node), "`f16` only for constants";
    CAST(1) [F32 I8 U8 I16 I32 U32 I64 BOOL], options (37, 2) => |node| conversions::cast(node), "`u32` only to and from `i32`";

    RESHAPE(2) [..], options (17, 1) => |node| layout::reshape(node);
    SQUEEZE(1) [..], options (30, 1) => |node| layout::squeeze(node);
    EXPAND_DIMS(2) [..] => |node| layout::expand_dims(node);
    TRANSPOSE(2) [..] => |node| layout::transpose(node);
    BROADCAST_TO(2) [..] => |node| layout::broadcast_to(node);
    TILE(2) [..] => |node| layout::tile(node);
    CONCATENATION(ANY) [..], options (10, 2) => |node| layout::concatenation(node), "only `u8` may change its scale";
    PACK(ANY) [F32 I8 U8 I16 I32 I64], options (59, 2) => |node| layout::pack(node);
    UNPACK(1) [F32 I8 U8 I16 I32 BOOL], options (64, 2) => |node| layout::unpack(node);
    SPLIT(2) [F32 I8 U8 I16 I32] of 1, options (35, 1) => |node| layout::split(node);
    SPLIT_V(3) [F32 I8 U8 I16 I32 I64], options (79, 1) => |node| layout::split_v(node);
    PAD(2) [F32 I8 U8 I16 I32 I64] => |node| layout::pad(node);
    PADV2(3) [F32 I8 U8 I16 I32 I64] => |node| layout::pad(node), "with a constant value";
    MIRROR_PAD(2) [F32 I8 U8 I16 I32 I64], options (77, 1) => |node| layout::mirror_pad(node);
    DEPTH_TO_SPACE(1) [F32 I8 U8 I32 I64], options (94, 1) => |node| layout::depth_to_space(node);
    SPACE_TO_DEPTH(1) [F32 I8 U8 I32 I64], options (19, 1) => |node| layout::space_to_depth(node);
    SPACE_TO_BATCH_ND(3) [F32 I8 U8 I16 I32 I64] => |node| layout::space_to_batch(node);
    BATCH_TO_SPACE_ND(3) [F32 I8 U8 I16 I32 I64] => |node| layout::batch_to_space(node);
    SHAPE(1) [..], options (55, 1) => |node| layout::shape(node);
    BROADCAST_ARGS(2) [I32 I64] => |node| layout::broadcast_args(node);
    FILL(2) [F32 I8 I16 I32 I64 BOOL] of 1 => |node| layout::fill(node);
    ZEROS_LIKE(1) [F32 I8 I32 I64] => |node| layout::zeros_like(node);

    SLICE(3) [..] => |node| indexing::slice(node);
    STRIDED_SLICE(4) [..], options (32, 6) => |node| indexing::strided_slice(node);
    REVERSE_V2(2) [..] => |node| indexing::reverse(node);
    GATHER(2) [..], options (23, 2) => |node| indexing::gather(node), "an index out of range is an error";
    GATHER_ND(2) [..] => |node| indexing::gather_nd(node), "an index out of range is an error";
    EMBEDDING_LOOKUP(2) [F32 I8] of 1 => |node| indexing::embedding_lookup(node), "an index out of range is an error";
    DYNAMIC_UPDATE_SLICE(3) [F32 I8 I16 I32 I64 BOOL] => |node| indexing::dynamic_update_slice(node);
    RESIZE_BILINEAR(2) [F32 I8 U8 I16], options (15, 4) => |node| resize::bilinear(node);
    RESIZE_NEAREST_NEIGHBOR(2) [F32 I8 U8 I16], options (74, 2) => |node| resize::nearest(node);

    SignalWindow(2) [I16] => |node| signal::window(node);
    SignalFftAutoScale(1) [I16] => |node| signal::auto_scale(node);
    SignalRfft(1) [I16] => |node| signal::rfft(node), "of a length that is a power of two";
    SignalEnergy(1) [I16] => |node| signal::energy(node), "it gives zeros outside its range";
    SignalFilterBank(6) [U32] => |node| signal::filter_bank(node), "with constant weights";
    SignalFilterBankSquareRoot(2) [U64] => |node| signal::square_root(node);
    SignalFilterBankSpectralSubtraction(1) [U32] => |node| signal::spectral_subtraction(node), "its estimate of the noise is state";
    SignalPCAN(3) [U32] => |node| signal::pcan(node);
    SignalFilterBankLog(1) [U32] => |node| signal::log(node);

    VAR_HANDLE(0) [], options (111, 2) => |node| variables::handle(node);
    READ_VARIABLE(1) [] => |node| variables::read(node);
    ASSIGN_VARIABLE(2) [..] of 1 => |node| variables::assign(node);
    CALL_ONCE(0) [], options (103, 1) => |node| variables::call_once(node), "to give variables constant initial values";
}

impl Entry {
    /// Its line in the table of supported ops.
    pub fn row(&self) -> String {
        let types: Vec<_> = self.types.1.iter().map(Type::to_string).collect();
        format!("| `{}` | {} | {} |\n", self.name, types.join(", "), self.note).replace("  ", " ")
    }

    /// The builtin ops have capital letters only.
    fn is_custom(&self) -> bool {
        self.name.contains(char::is_lowercase)
    }
}

/// The values of the node's outputs.
pub fn convert(node: &mut Node<'_, '_>) -> Outcome<Vec<Value>> {
    let operator = node.operator;
    let Some(entry) =
        ALL.iter().find(|own| own.name == operator.name && own.is_custom() == operator.is_custom)
    else {
        return unsupported(if operator.is_custom {
            "this custom op is not supported"
        } else {
            "this op is not supported"
        });
    };
    if let (operand, types @ [_, ..]) = entry.types {
        let ty = node.tensor(operand)?.ty;
        need(types.contains(&ty), &format!("{ty} is not supported"))?;
    }
    need(
        operator.inputs.iter().skip(entry.operands).all(|index| index == -1),
        "it has too many operands",
    )?;
    if entry.name != "CAST" && !entry.name.starts_with("Signal") {
        for index in
            operator.inputs.iter().chain(operator.outputs.iter()).filter(|&index| index != -1)
        {
            let ty = node.converter.tensor(index)?.ty;
            need(!ty.is_wide_unsigned(), &format!("{ty} is not supported"))?;
        }
    }
    let (kind, fields) = entry.options;
    need(
        !operator.options.has_from(if operator.options_kind == kind { fields } else { 0 }),
        "it has an option that is not known",
    )?;
    let Outputs(Some(values)) = (entry.convert)(node)? else { return Ok(Vec::new()) };
    need(values.len() == operator.outputs.len(), "it has the wrong number of outputs")
        .map(|()| values)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use shapewise::io::StateDict;

    use super::ALL;
    use crate::tflite::schema::Model;

    #[test]
    fn each_op_has_a_case_for_each_of_its_types() {
        let cases =
            StateDict::load_npz(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tflite.npz"))
                .unwrap();
        let mut seen = HashSet::new();
        for key in cases.keys().filter(|key| key.ends_with("/model")) {
            let file = cases.get::<u8>(key).unwrap().to_vec();
            let model = Model::read(&file).unwrap();
            let subgraph = model.subgraph(0).unwrap();
            for operator in
                (0..subgraph.operators.len).map(|index| model.operator(&subgraph, index).unwrap())
            {
                let entry = ALL.iter().find(|own| own.name == operator.name).unwrap();
                let operand = operator
                    .inputs
                    .get(entry.types.0)
                    .map(|index| model.tensor(&subgraph, index).unwrap());
                seen.extend([
                    (entry.name, None),
                    (entry.name, operand.map(|own| own.ty.to_string())),
                ]);
            }
        }
        let wanted = ALL.iter().flat_map(|entry| {
            entry
                .types
                .1
                .iter()
                .map(|ty| Some(ty.to_string()))
                .chain([None])
                .map(|ty| (entry.name, ty))
        });
        assert_eq!(wanted.filter(|own| !seen.contains(own)).collect::<Vec<_>>(), []);
    }
}
