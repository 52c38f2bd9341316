//! `s![..]` and `axes![..]`: a shape as a list of sizes, and a list of axes.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Token};

use crate::size::{Size, Words, is_type_name};

pub const MAX_RANK: usize = 6;

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let list = |input: ParseStream| {
        Punctuated::<_, Token![,]>::parse_terminated_with(input, |input| {
            Size::parse(input, Words::Types)
        })
    };
    let dims: Vec<_> = list.parse2(input)?.iter().map(Size::dim).collect();
    if dims.len() > MAX_RANK {
        let message = format!("a shape has at most {MAX_RANK} axes, but this has {}", dims.len());
        return Err(syn::Error::new(Span::call_site(), message));
    }
    Ok(quote!((#(#dims,)*)))
}

pub fn axes(input: TokenStream) -> syn::Result<TokenStream> {
    let axes =
        Punctuated::<Expr, Token![,]>::parse_terminated.parse2(input)?.into_iter().map(|axis| {
            match &axis {
                Expr::Path(name) if is_type_name(&name.path) => quote!(#name),
                _ => quote!(::shapewise::shape::Axis<{ #axis }>),
            }
        });
    Ok(quote!((#(#axes,)*)))
}
