//! The passes, on graphs in their text form.

use super::simplify;
use crate::graph::file::text::parse;
use crate::tensor::Array;

/// The lines of the simplified graph that have an op. No two pieces of data are alike.
fn simplified(text: &str) -> Vec<String> {
    let mut numbers = (1..).map(|number: u16| f32::from(number));
    let graph =
        parse(text, &mut |_, len| Ok(Array::from_vec(numbers.by_ref().take(len).collect())))
            .unwrap();
    simplify(&graph)
        .unwrap()
        .to_string()
        .lines()
        .filter(|line| line.contains('('))
        .map(String::from)
        .collect()
}

#[test]
fn common_subexpressions_merge_and_dead_nodes_go() {
    let graph = r#"
        %0: f32[4] = input "x"
        %1: f32[4] = unary(%0) function=exp
        %2: f32[4] = unary(%0) function=exp
        %3: f32[4] = unary(%0) function=tanh
        %4: f32[4] = softmax(%1) log=false axis=0
        %5: f32[4] = softmax(%2) log=false axis=0
        %6: f32[4] = softmax(%2) log=true axis=0
        %7: f32[12] = concat(%4, %5, %6) axis=0
        output "y" = %7"#;
    let expected = [
        "%1: f32[4] = unary(%0) function=exp",
        "%2: f32[4] = softmax(%1) log=false axis=0",
        "%3: f32[4] = softmax(%1) log=true axis=0",
        "%4: f32[12] = concat(%2, %2, %3) axis=0",
    ];
    assert_eq!(simplified(graph), expected);
}

#[test]
fn a_weight_on_the_left_moves_to_the_right_and_takes_its_bias() {
    let graph = r#"
        data #0: f32[6]
        data #1: f32[2]
        %0: f32[3, 1] = input "x"
        %1: f32[2, 3] = constant #0 strides=[3, 1] offset=0
        %2: f32[2, 1] = constant #1 strides=[1, 0] offset=0
        %3: f32[2, 1] = matmul(%1, %0)
        %4: f32[2, 1] = binary(%3, %2) function=add
        output "y" = %4"#;
    let expected = [
        "%1: f32[1, 3] = reshape(%0) sizes=[1, 3]",
        r#"%4: f32[1, 2] = matmul(%1, %2, %3) origin=["linear", "bias"]"#,
        "%5: f32[2, 1] = reshape(%4) sizes=[2, 1]",
    ];
    assert_eq!(simplified(graph), expected);
}

#[test]
fn a_shared_layer_stays_shared_when_its_batch_norm_is_folded() {
    let graph = r#"
        data #0: f32[400]
        data #1: f32[20]
        %0: f32[1, 20, 3] = input "x"
        %1: f32[20, 20, 1] = constant #0 strides=[20, 1, 0] offset=0
        %2: f32[20] = constant #1 strides=[1] offset=0
        %3: f32[1, 20, 3] = conv(%0, %1) windows=[{kernel=1}] groups=1
        %4: f32[1, 20, 3] = batch_norm(%3, %2, %2, %2, %2) eps=0.5
        %5: f32[1, 20, 3] = unary(%4) function=relu
        %6: f32[1, 20, 3] = conv(%5, %1) windows=[{kernel=1}] groups=1
        %7: f32[1, 20, 3] = batch_norm(%6, %2, %2, %2, %2) eps=0.5
        output "y" = %7"#;
    let lines = simplified(graph);
    assert!(
        lines.len() == 3
            && lines[0].contains("conv(%0, %1, %2)")
            && lines[2].contains("conv(%4, %1, %2)"),
        "{lines:#?}"
    );
}
