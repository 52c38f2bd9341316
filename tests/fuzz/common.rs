//! What the fuzzers do with a plan that loads.

use shapewise::plan::DynPlan;
use shapewise::{Complex, DType};

/// Runs it on zeros, unless that would take long.
pub fn run(plan: &mut DynPlan) {
    if plan.summary().multiply_adds() >= 1 << 22 {
        return;
    }
    let inputs: Vec<_> = plan
        .inputs()
        .map(|own| (own.name.to_owned(), own.dtype, own.sizes.iter().product()))
        .collect();
    let most = inputs.iter().map(|input| input.2).max().unwrap_or(0);
    macro_rules! with_zeros {
        ($($dtype:ident $name:ident $type:ty),*) => {{
            $(let $name = vec![<$type>::default(); most];)*
            let given = inputs.iter().filter_map(|(name, dtype, len)| match dtype {
                $(DType::$dtype => Some((name.as_str(), $name[..*len].into())),)*
                _ => None,
            });
            drop(plan.run(&given.collect::<Vec<_>>()));
        }};
    }
    with_zeros!(F32 a f32, F64 b f64, I64 c i64, I32 d i32, I16 i i16, I8 e i8, U8 f u8, Bool g bool, ComplexF32 h Complex<f32>);
}
