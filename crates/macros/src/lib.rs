//! The macros of [shapewise](https://docs.rs/shapewise), which re-exports and documents them.
#![forbid(unsafe_code)]

mod field;
mod module;
mod precompiled;
mod sequential;
mod shape;
mod step;
mod table;

use proc_macro::TokenStream;

fn or_error(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

#[allow(missing_docs, reason = "documented where shapewise re-exports it")]
#[proc_macro]
pub fn s(input: TokenStream) -> TokenStream {
    or_error(shape::expand(input.into()))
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
