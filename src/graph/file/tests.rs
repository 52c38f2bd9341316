//! The text form, and the verifier's rules in it.

use super::attribute::{Attribute, Cursor};
use super::text::parse;
use crate::graph::ir::TfliteOp;
use crate::graph::{Graph, Op};
use crate::runtime::Binary;
use crate::tensor::Array;

fn parsed(text: &str) -> Result<Graph, String> {
    parse(text, &mut |dtype, len| {
        Ok(Array::row_major(dtype.unwrap_or(crate::DType::I8), &[len]).unwrap().zeroed())
    })
}

const GRAPH: &str = r#"data #0: i8[6]
data #1: f32[3]
%0: f32[1, 2, 4] = input "a \"b\"\n"
%1: f32[3] = constant #1 strides=[1] offset=0
%2: f32[3] = state "sum" initial=%1
%3: i8[3, 2, 1] scales=#1 axis=0 = constant #0 strides=[2, 1, 0] offset=0
%4: f32[3, 2, 1] = dequantize(%3)
%5: f32[1, 3, 3] = conv(%0, %4, %2) windows=[{kernel=1 stride=2 padding=[0, 1]}] groups=1 origin=["stem"] paths=["body.0"] float
%6: f32[1, 3, 1], %7: i32[1, 3, 1] = adaptive_max_pool(%5) sizes=[1]
%8: i8[1, 3, 1] scale=0.1 zero_point=-3 = quantize(%6) to=i8 scale=0.1 zero_point=-3
%9: f32[3] = reshape(%6) sizes=[3]
next %2 = %9
output "bytes" = %8
output "places" = %7
"#;

#[test]
fn a_graph_prints_as_it_was_written() {
    assert_eq!(parsed(GRAPH).unwrap().to_string(), GRAPH);
}

#[test]
fn each_rule_is_checked() {
    for (from, to, reason) in [
        ("strides=[2, 1, 0]", "strides=[3, 1, 0]", "%3 does not fit its source"),
        ("strides=[1] offset=0", "strides=[1] offset=1", "%1 does not fit its source"),
        ("axis=0", "axis=1", "%3 has an impossible quantization"),
        ("scale=0.1", "scale=0.0", "%8 has an impossible quantization"),
        (" scales=#1 axis=0", "", "must read a quantized value"),
        ("conv(%0", "conv(%6", "%6 is out of order"),
        ("groups=1", "groups=2", "do not split into 2 equal groups"),
        ("groups=1", "groups=1 fast=true", "expected nothing at \"fast=true"),
        ("%9: f32[3]", "%9: f32[4]", "it is %9: f32[3]"),
        ("next %2 = %9", "next %2 = %6", "keep its type"),
        ("\"places\"", "\"bytes\"", "two outputs are named \"bytes\""),
        ("= reshape", "= resize", "there is no op \"resize\""),
    ] {
        let error = parsed(&GRAPH.replace(from, to)).map(drop).unwrap_err();
        assert!(GRAPH.contains(from) && error.contains(reason), "{to}: {error}");
    }
}

#[test]
fn each_op_is_in_a_committed_file_and_in_the_manual() {
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/written")).unwrap();
    let paths = folder
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|own| own == "plan"));
    let graphs: Vec<_> = paths.map(|path| super::load(&path, &|_| Ok(())).unwrap()).collect();
    for &name in Op::NAMES.iter().filter(|&&name| !["custom", "training"].contains(&name)) {
        assert!(
            graphs.iter().flat_map(|graph| &graph.nodes).any(|node| node.op.name() == name),
            "{name}"
        );
        assert!(
            include_str!("../../../docs/plan-files.md").contains(&format!("`{name}`")),
            "{name}"
        );
    }
    for &name in super::attribute::SIGNALS {
        assert!(
            graphs.iter().any(|graph| graph.to_string().contains(&format!(") op={name} "))),
            "{name}"
        );
        assert!(
            include_str!("../../../docs/plan-files.md").contains(&format!("`op={name}`")),
            "{name}"
        );
    }
    for &name in TfliteOp::NAMES {
        let is_it = |op: &Op| matches!(op, Op::Tflite { op } if op.name() == name);
        assert!(graphs.iter().flat_map(|graph| &graph.nodes).any(|node| is_it(&node.op)), "{name}");
        assert!(
            include_str!("../../../docs/plan-files.md").contains(&format!("`op={name}`")),
            "{name}"
        );
    }
}

/// Users never call these, so no committed file has them all.
#[test]
fn the_functions_of_gradients_keep_their_words() {
    for word in [
        "at_least",
        "at_most",
        "leak",
        "where_nonzero",
        "where_positive",
        "share_against",
        "through_gelu",
    ] {
        assert_eq!(Binary::parse(&mut Cursor(word)).unwrap().text(), word);
    }
}
