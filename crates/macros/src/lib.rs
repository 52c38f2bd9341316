//! The macros of [shapewise](https://docs.rs/shapewise), which re-exports and documents them.
#![forbid(unsafe_code)]

mod dims;
mod einops;
mod einsum;
mod extension;
mod field;
mod layer;
mod module;
mod pattern;
mod precompiled;
mod sequential;
mod settings;
mod shape;
mod size;
mod step;
mod table;

use proc_macro::TokenStream;

fn or_error(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

macro_rules! like_functions {
    ($($name:ident: $expand:expr;)*) => {$(
        #[allow(missing_docs, reason = "documented where shapewise re-exports it")]
        #[proc_macro]
        pub fn $name(input: TokenStream) -> TokenStream {
            or_error($expand(input.into()))
        }
    )*};
}

like_functions! {
    s: shape::expand;
    axes: shape::axes;
    dims: dims::expand;
    // An error as a type would become `()`, and cause others.
    layer: |input| layer::expand(input).or_else(|error| Ok(error.into_compile_error()).map(|error| quote::quote!([(); #error])));
    rearrange: |input| einops::expand(einops::Kind::Rearrange, input);
    reduce: |input| einops::expand(einops::Kind::Reduce, input);
    repeat: |input| einops::expand(einops::Kind::Repeat, input);
    einsum: einsum::expand;
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn extension(name: TokenStream, block: TokenStream) -> TokenStream {
    or_error(syn::parse(block).map(|block| extension::expand(&name.into(), &block)))
}

#[allow(missing_docs, reason = "documented where shapewise re-exports it")]
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).and_then(|input| module::expand(&input)))
}

#[allow(missing_docs, reason = "documented where shapewise re-exports it")]
#[proc_macro_derive(Sequential, attributes(input, module))]
pub fn derive_sequential(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).and_then(|input| sequential::expand(&input)))
}

#[doc(hidden)]
#[proc_macro]
pub fn size_table(_: TokenStream) -> TokenStream {
    table::impls().into()
}

#[doc(hidden)]
#[proc_macro]
pub fn amount_table(_: TokenStream) -> TokenStream {
    table::amounts().into()
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn step(options: TokenStream, block: TokenStream) -> TokenStream {
    or_error(syn::parse(block).and_then(|block| step::expand(options.into(), &block)))
}

#[doc(hidden)]
#[proc_macro_derive(Source)]
pub fn derive_source(input: TokenStream) -> TokenStream {
    or_error(syn::parse(input).map(|input| step::derive_source(&input)))
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn precompiled(_: TokenStream, function: TokenStream) -> TokenStream {
    or_error(syn::parse(function).map(|function| precompiled::expand(&function)))
}
