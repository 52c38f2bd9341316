//! `dims!`: named dims.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Ident, Token, Visibility};

struct Declaration {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
    size: Option<Expr>,
}

impl Parse for Declaration {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (attributes, visibility, name) =
            (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
        let size = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { attributes, visibility, name, size })
    }
}

/// The lowest `count` bits of `hash`, in nested pairs.
fn bits(hash: u32, count: u32) -> TokenStream {
    if count == 1 {
        let bit = (hash & 1) as usize;
        return quote!(::shapewise::Const<#bit>);
    }
    let (high, low) = (bits(hash >> (count / 2), count / 2), bits(hash, count / 2));
    quote!((#high, #low))
}

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let declarations = Punctuated::<Declaration, Token![,]>::parse_terminated.parse2(input)?;
    Ok(declarations.iter().map(declare).collect())
}

fn declare(Declaration { attributes, visibility, name, size }: &Declaration) -> TokenStream {
    let (text, module, alias) =
        (name.to_string(), format_ident!("{name}_name"), format_ident!("{name}_dim"));
    // FNV-1a
    let hash = text
        .bytes()
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let bits = bits(hash, u32::BITS);
    let (size, value) = match size {
        Some(size) => (
            quote!(::shapewise::Const<{ #size }>),
            quote!(#visibility const #name: #name = ::shapewise::shape::Named::new(::shapewise::Const);),
        ),
        None => (
            quote!(::shapewise::Dyn),
            quote!(#visibility const fn #name(size: usize) -> #name { ::shapewise::shape::Named::new(::shapewise::Dyn(size)) }),
        ),
    };
    // Errors show the marker, and with no path only if no other item has its name. A `use` is no item.
    quote! {
        #[doc(hidden)]
        #[allow(non_snake_case)]
        #visibility mod #module {
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            pub enum #name {}

            impl ::shapewise::shape::Name for #name {
                const TEXT: &'static str = #text;
                type Bits = #bits;
            }
        }

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility type #alias = ::shapewise::shape::Named<#module::#name, #size>;

        #(#attributes)*
        #[doc(inline)]
        #visibility use #alias as #name;

        /// The dim as a value.
        #[allow(dead_code, non_snake_case, non_upper_case_globals)]
        #value
    }
}
