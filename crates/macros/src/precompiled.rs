//! `#[precompiled]`, for a kernel of `shapewise-kernels` that is generic over its float `E`.
//!
//! Rust compiles a generic function in each crate that calls it. With `std`, this puts both instances into
//! statics, so that they are compiled once, with the kernels. A firmware still compiles only what it calls.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{FnArg, ItemFn};

pub fn expand(function: &ItemFn) -> TokenStream {
    let ItemFn { attrs, vis, sig, block, .. } = function;
    let (name, inputs, output) = (&sig.ident, &sig.inputs, &sig.output);
    let types: Vec<_> = inputs
        .iter()
        .filter_map(|input| if let FnArg::Typed(typed) = input { Some(&typed.ty) } else { None })
        .collect();
    let names: Vec<_> = (0..types.len()).map(|index| format_ident!("argument_{index}")).collect();
    let docs = attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    quote! {
        #[cfg(not(feature = "std"))]
        #function

        #(#docs)*
        #[cfg(feature = "std")]
        #[inline]
        #[allow(clippy::too_many_arguments, clippy::type_complexity)]
        #vis fn #name<E: Real>(#(#names: #types),*) #output {
            use crate::simd::Signature;

            fn generic<E: Real>(#inputs) #output #block

            struct Own;
            impl Signature for Own {
                type Of<E: Real> = fn(#(#types),*) #output;
            }
            static NARROW: <Own as Signature>::Of<f32> = generic::<f32>;
            static WIDE: <Own as Signature>::Of<f64> = generic::<f64>;
            E::instance::<Own>(NARROW, WIDE)(#(#names),*)
        }
    }
}
