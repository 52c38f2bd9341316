//! One size, as the macros take it: a number, a constant, a dim, or a formula of those.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::{LitInt, Path, Token, TypePath, braced, parenthesized, token};

/// What a bare word is.
#[derive(Clone, Copy, PartialEq)]
pub enum Words {
    Types,
    /// A type if it is in camel case, and else a constant.
    ByCase,
}

#[derive(Clone)]
pub enum Size {
    Number(LitInt),
    Constant(TokenStream),
    Dim(TokenStream),
    Formula(Box<Self>, char, Box<Self>),
}

pub fn is_type_name(path: &Path) -> bool {
    let name = path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
}

impl Size {
    pub fn of(number: usize) -> Self {
        Self::Number(LitInt::new(&number.to_string(), Span::call_site()))
    }

    pub fn parse(input: ParseStream, words: Words) -> syn::Result<Self> {
        let mut left = Self::product(input, words)?;
        while input.parse::<Option<Token![+]>>()?.is_some() {
            left = Self::Formula(left.into(), '+', Self::product(input, words)?.into());
        }
        Ok(left)
    }

    fn product(input: ParseStream, words: Words) -> syn::Result<Self> {
        let mut left = Self::factor(input, words)?;
        loop {
            let operator = if input.parse::<Option<Token![*]>>()?.is_some() {
                '*'
            } else if input.parse::<Option<Token![/]>>()?.is_some() {
                '/'
            } else {
                return Ok(left);
            };
            let right = Self::factor(input, words)?;
            left = match operator {
                '*' => left.times(right),
                _ => Self::Formula(left.into(), operator, right.into()),
            };
        }
    }

    /// Grouped from the right, as a pattern merges axes, so that the two meet.
    fn times(self, right: Self) -> Self {
        match self {
            Self::Formula(first, '*', rest) => Self::Formula(first, '*', rest.times(right).into()),
            left => Self::Formula(left.into(), '*', right.into()),
        }
    }

    fn factor(input: ParseStream, words: Words) -> syn::Result<Self> {
        let inner;
        if input.peek(Token![-]) {
            Err(input
                .error("a size cannot be negative; write `Dyn` for one known only at run time"))
        } else if input.peek(LitInt) {
            let literal: LitInt = input.parse()?;
            Ok(Self::Number(LitInt::new(
                &literal.base10_parse::<usize>()?.to_string(),
                literal.span(),
            )))
        } else if input.peek(token::Brace) {
            braced!(inner in input);
            Ok(Self::Constant(inner.parse()?))
        } else if input.peek(token::Paren) {
            parenthesized!(inner in input);
            let size = Self::parse(&inner, words)?;
            if inner.is_empty() {
                Ok(size)
            } else {
                Err(inner.error("expected `+`, `*`, `/` or `)`"))
            }
        } else if input.parse::<Option<Token![_]>>()?.is_some() {
            Ok(Self::Dim(quote!(_)))
        } else {
            let path: TypePath = input.parse()?;
            let is_type = words == Words::Types || is_type_name(&path.path);
            Ok(if is_type { Self::Dim(quote!(#path)) } else { Self::Constant(quote!(#path)) })
        }
    }

    pub fn dim(&self) -> TokenStream {
        match self {
            Self::Number(number) => quote_spanned!(number.span()=> ::shapewise::Const<#number>),
            Self::Constant(constant) => quote!(::shapewise::Const<{ #constant }>),
            Self::Dim(dim) => dim.clone(),
            Self::Formula(left, operator, right) => {
                let (left, right) = (left.dim(), right.dim());
                match operator {
                    '+' => quote!(::shapewise::shape::Sum<#left, #right>),
                    '*' => quote!(::shapewise::shape::Product<#left, #right>),
                    _ => quote!(::shapewise::shape::Quotient<#left, #right>),
                }
            }
        }
    }

    /// A formula of numbers as its value, unless it has none.
    pub fn folded(self) -> Self {
        self.value().filter(|_| matches!(self, Self::Formula(..))).map_or(self, Self::of)
    }

    fn value(&self) -> Option<usize> {
        match self {
            Self::Number(number) => number.base10_parse().ok(),
            Self::Formula(left, '+', right) => left.value()?.checked_add(right.value()?),
            Self::Formula(left, '*', right) => left.value()?.checked_mul(right.value()?),
            Self::Formula(left, _, right) => {
                let (left, right) = (left.value()?, right.value()?);
                left.checked_div(right).filter(|_| left.is_multiple_of(right))
            }
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Constant(_))
    }

    /// As the argument of a const parameter. Rust refuses that if it computes with generic sizes.
    pub fn constant(&self) -> TokenStream {
        match self {
            Self::Number(number) => quote!(#number),
            Self::Constant(constant) => quote!({ #constant }),
            _ => {
                let dim = self.dim();
                quote!({ <#dim as ::shapewise::Dim>::SIZE.expect("a layer's size must be fixed") })
            }
        }
    }
}
