//! The macros of [shapewise](https://docs.rs/shapewise), which re-exports and documents them.
#![forbid(unsafe_code)]

mod field;
mod module;
mod sequential;
mod shape;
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
