//! What the macros of einops' and NumPy's patterns share: words, and code that errors locate at the pattern.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote_spanned};
use syn::{Ident, LitStr};

use crate::shape::MAX_RANK;

pub const ELLIPSIS: &str = "...";

pub struct Pattern {
    pub text: String,
    /// At the pattern, with the macro's own variables.
    pub span: Span,
    literal: LitStr,
    /// Statements that work out the result's type.
    pub code: TokenStream,
    count: usize,
}

impl Pattern {
    pub fn new(literal: LitStr) -> Self {
        let span = Span::mixed_site().located_at(literal.span());
        Self { text: literal.value(), span, literal, code: TokenStream::new(), count: 0 }
    }

    pub fn refuse<T>(&self, message: impl std::fmt::Display) -> syn::Result<T> {
        Err(syn::Error::new(self.literal.span(), message))
    }

    /// Names, numbers, parentheses and ellipses.
    pub fn words<'a>(&self, mut text: &'a str) -> syn::Result<Vec<&'a str>> {
        let mut words = Vec::new();
        while let Some(first) = text.trim_start().chars().next() {
            text = text.trim_start();
            let len = match text
                .find(|own: char| !own.is_alphanumeric() && own != '_')
                .unwrap_or(text.len())
            {
                0 if text.starts_with(ELLIPSIS) => ELLIPSIS.len(),
                0 if "()".contains(first) => 1,
                0 => return self.refuse(format!("this pattern cannot have `{first}` there")),
                len => len,
            };
            words.push(&text[..len]);
            text = &text[len..];
        }
        Ok(words)
    }

    pub fn check_rank(&self, rank: usize) -> syn::Result<()> {
        match rank > MAX_RANK {
            true => self.refuse(format!(
                "a tensor has at most {MAX_RANK} axes, and this pattern has one of {rank}"
            )),
            false => Ok(()),
        }
    }

    pub fn variable(&mut self) -> Ident {
        self.count += 1;
        format_ident!("_v{}", self.count, span = self.span)
    }

    pub fn bind(&mut self, value: TokenStream) -> Ident {
        let variable = self.variable();
        self.code.extend(quote_spanned!(self.span=> let #variable = #value;));
        variable
    }

    /// The types of a tensor's `count` axes, of which the one at `ellipsis` is a list.
    pub fn axes(&mut self, tensor: &Ident, count: usize, ellipsis: Option<usize>) -> Vec<Ident> {
        let (span, has_ellipsis) = (self.span, ellipsis.is_some());
        let named = count - usize::from(has_ellipsis);
        let list = self.bind(quote_spanned!(span=> ::shapewise::private::axes::<_, _, #named, #has_ellipsis>(#tensor)));
        let (mut axes, list) = self.take(list, ellipsis.unwrap_or(count));
        if let Some(at) = ellipsis {
            let reversed = self.bind(quote_spanned!(span=> #list.reversed()));
            let (last, middle) = self.take(reversed, named - at);
            axes.push(self.bind(quote_spanned!(span=> #middle.reversed())));
            axes.extend(last.into_iter().rev());
        }
        axes
    }

    fn take(&mut self, mut list: Ident, count: usize) -> (Vec<Ident>, Ident) {
        let mut taken = Vec::new();
        for _ in 0..count {
            let (first, rest) = (self.variable(), self.variable());
            self.code.extend(quote_spanned!(self.span=> let (#first, #rest) = #list.first();));
            taken.push(first);
            list = rest;
        }
        (taken, list)
    }

    /// The shape of these axes, each with whether it is a list.
    pub fn shape(&self, axes: &[(Ident, bool)]) -> TokenStream {
        let span = self.span;
        let calls = axes.iter().rev().map(|(axis, is_list)| match is_list {
            true => quote_spanned!(span=> .after_all(#axis)),
            false => quote_spanned!(span=> .after(#axis)),
        });
        quote_spanned!(span=> ::shapewise::private::Type::<()>::NEW #(#calls)*.shape())
    }
}
