//! The manual's Llama block and the layers for it, against transformers.

use shapewise::assert_close;

use crate::common::{assert_panics, fixture, rng};

include!("../fixtures/llama_block.rs.in");

fn near() -> Tolerance {
    Tolerance::default().with_absolute(2e-5)
}

fn recorded<S: Shape>(key: &str) -> Tensor<S> {
    StateDict::load(fixture("llama.safetensors")).unwrap().get(key).unwrap().typed().unwrap()
}

fn weights(prefix: &str) -> StateDict {
    let all = StateDict::load(fixture("llama.safetensors")).unwrap();
    all.filter(&*format!("{prefix}*")).unwrap().strip_prefix(prefix).unwrap()
}

#[test]
fn the_manuals_block_matches_llama_eagerly_and_as_a_plan() {
    let source = include_str!("../fixtures/llama_block.rs.in");
    assert!(include_str!("../../docs/transformers.md").contains(source));
    assert!(!["where", "fit", "reshape"].iter().any(|word| source.contains(word)));

    let block = Block::<32, 4, 2, 48>::from_state_dict(weights("block.")).unwrap();
    let (x, expected): (Hidden<32>, Hidden<32>) = (recorded("x").tracked(), recorded("y"));
    let y = block.forward(&x);
    assert_close!(y, expected, near());
    assert_close!(
        y.square().sum().grad(&x) / 100.0,
        recorded::<s![2, 6, 32]>("gradient") / 100.0,
        near()
    );

    let mut plan = Plan::compile(&block, x.zeros_like()).unwrap();
    assert_close!(plan.run(&x.detach()).unwrap(), expected, near());
}

#[test]
fn the_ready_made_attention_is_the_manuals() {
    let own = Attention::<32, 4, 2>::from_state_dict(weights("block.self_attn.")).unwrap();
    let ready =
        NoBias::<GroupedQueryAttention<32, 4, 2>>::from_state_dict(weights("block.self_attn."))
            .unwrap();
    let x: Hidden<32> = recorded("x");
    assert_close!(
        ready.with_rotary(Rotary::default()).forward((&x, &AttentionMask::causal())),
        own.forward(&x)
    );
}

#[test]
fn rotary_embeddings_match_transformers() {
    let (plain, keys) = (Rotary::init(&mut rng()), recorded::<s![1, 2, 5, 8]>("keys"));
    for (name, rotary) in [
        ("plain", plain.with_base(500.0)),
        ("linear", plain.with_scale(4.0)),
        ("llama3", plain.with_scale(8.0).with_scaled_band(1.0, 4.0, 64)),
        ("gptj", plain.with_interleaved(true).with_fraction(0.5)),
    ] {
        let expected = recorded::<s![1, 2, 5, 8]>(name);
        assert_close!(rotary.forward_from(keys.clone(), 20), expected, near(), "{name}");
        let at = |(keys, positions): (_, Tensor<s![5], i64>)| rotary.forward_at(keys, &positions);
        let mut plan = Plan::from_fn(at, (keys.clone(), Tensor::zeros())).unwrap();
        assert_close!(
            plan.run((&keys, &Tensor::<s![5], i64>::arange(20, 25, 1))).unwrap(),
            expected,
            near(),
            "{name}"
        );
    }
    assert_panics(|| plain.forward(Tensor::<s![2, 5]>::ones()), "5 features do not make pairs");
}

#[test]
fn heads_split_and_merge_in_every_spelling() {
    fn through<const H: usize, const W: usize>(
        x: Tensor<s![Time, { H } * { W }]>,
    ) -> Tensor<s![Time, { H } * { W }]> {
        let heads: Tensor<s![{ H }, Time, { W }]> = x.split_heads::<H>();
        heads.merge_heads()
    }
    let x = Tensor::<s![2, 6], i64>::from_fn(|at| at as i64);
    assert_eq!(
        x.split_heads::<3>().to_array(),
        [[[0, 1], [6, 7]], [[2, 3], [8, 9]], [[4, 5], [10, 11]]]
    );
    assert!(x.split_heads::<3>().merge_heads().equal(&x));
    assert_eq!(through::<3, 2>(x.cast().fit()).to_vec(), x.cast::<f32>().to_vec());
    let any = x.fit::<s![Dyn, Dyn]>();
    assert!(any.split_heads::<2>().merge_heads().equal(&any));
    assert_panics(|| any.split_heads::<4>(), "a width of 6 does not split into 4 heads");
}
