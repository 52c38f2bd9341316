//! `s![..]`: a shape, written as a list of sizes.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{LitInt, Token, TypePath, braced, parenthesized, token};

use crate::table;

const MAX_RANK: usize = 6;

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let list = |input: ParseStream| Punctuated::<_, Token![,]>::parse_terminated_with(input, sum);
    let dims: Vec<_> = list.parse2(input)?.into_iter().collect();
    if dims.len() > MAX_RANK {
        let message = format!("a shape has at most {MAX_RANK} axes, but this has {}", dims.len());
        return Err(syn::Error::new(Span::call_site(), message));
    }
    Ok(quote!((#(#dims,)*)))
}

fn sum(input: ParseStream) -> syn::Result<TokenStream> {
    let mut left = product(input)?;
    while input.parse::<Option<Token![+]>>()?.is_some() {
        let right = product(input)?;
        left = quote!(::shapewise::shape::Sum<#left, #right>);
    }
    Ok(left)
}

fn product(input: ParseStream) -> syn::Result<TokenStream> {
    let mut left = dim(input)?;
    loop {
        let formula = if input.parse::<Option<Token![*]>>()?.is_some() {
            quote!(Product)
        } else if input.parse::<Option<Token![/]>>()?.is_some() {
            quote!(Quotient)
        } else {
            return Ok(left);
        };
        let right = dim(input)?;
        left = quote!(::shapewise::shape::#formula<#left, #right>);
    }
}

fn dim(input: ParseStream) -> syn::Result<TokenStream> {
    let inner;
    if input.peek(Token![-]) {
        Err(input.error("a size cannot be negative; write `Dyn` for one known only at run time"))
    } else if input.peek(LitInt) {
        literal(&input.parse()?)
    } else if input.peek(token::Brace) {
        braced!(inner in input);
        let constant: TokenStream = inner.parse()?;
        Ok(quote!(::shapewise::Const<{ #constant }>))
    } else if input.peek(token::Paren) {
        parenthesized!(inner in input);
        sum(&inner)
    } else if input.parse::<Option<Token![_]>>()?.is_some() {
        Ok(quote!(_))
    } else {
        let path: TypePath = input.parse()?;
        Ok(quote!(#path))
    }
}

/// Spells a size as arithmetic would, so that a written size equals a computed one.
fn literal(literal: &LitInt) -> syn::Result<TokenStream> {
    let size: usize = literal.base10_parse()?;
    let [whole, thousands, rest] = [size, size / 1000, size % 1000].map(Literal::usize_unsuffixed);
    Ok(if !table::contains(size) && table::contains(size / 1000) {
        quote_spanned!(literal.span()=> ::shapewise::shape::Wide<#thousands, #rest>)
    } else {
        quote_spanned!(literal.span()=> ::shapewise::Const<#whole>)
    })
}
