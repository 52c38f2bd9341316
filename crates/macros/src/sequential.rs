//! `derive(Sequential)`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{DeriveInput, GenericParam, Ident, parse_quote};

use crate::field::{Field, fields};

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let mut layers = fields(input, "Sequential")?;
    layers.retain(Field::is_module);
    let name = &input.ident;

    // One type parameter per step. Nested projections take the compiler many seconds at 150 layers.
    let steps: Vec<_> = (0..=layers.len()).map(|index| format_ident!("__X{index}")).collect();
    let (first, last) = (&steps[0], &steps[layers.len()]);
    let bound = |(layer, pair): (&Field, &[Ident])| {
        let (ty, from, to) =
            (layer.ty, respan(&pair[0], layer.span()), respan(&pair[1], layer.span()));
        quote_spanned!(layer.span()=> #ty: ::shapewise::nn::Forward<#from, Output = #to>)
    };
    let bounds: Vec<_> = layers.iter().zip(steps.windows(2)).map(bound).collect();
    // The method's first layer may also borrow its input.
    let how = layers.first().map(|_| quote!(__How,));
    let first_bound = layers.first().map(|layer| {
        let (ty, [from, to]) = (layer.ty, [0, 1].map(|at| respan(&steps[at], layer.span())));
        quote_spanned!(layer.span()=> #ty: ::shapewise::nn::Forward<#from, #how Output = #to>)
    });
    let method_bounds = first_bound.iter().chain(bounds.iter().skip(1));
    let calls = layers.iter().zip(&steps).enumerate().map(|(at, (Field { ty, member, .. }, from))| {
        let how = how.as_ref().filter(|_| at == 0);
        quote!(let x = <#ty as ::shapewise::nn::Forward<#from, #how>>::forward(&self.#member, x);)
    });
    let owned = layers.first().map(|_| quote!(::shapewise::nn::Owned));

    let mut generics = input.generics.clone();
    generics.params.extend(steps.iter().map(|step| GenericParam::Type(step.clone().into())));
    generics
        .make_where_clause()
        .predicates
        .extend(bounds.iter().map(|bound| -> syn::WherePredicate { parse_quote!(#bound) }));
    let (trait_generics, _, trait_bounds) = generics.split_for_impl();
    let (impl_generics, type_generics, own_bounds) = input.generics.split_for_impl();
    let checks = checks(input, &layers)?;

    Ok(quote! {
        #[automatically_derived]
        impl #trait_generics ::shapewise::nn::Forward<#first> for #name #type_generics #trait_bounds {
            type Output = #last;

            #[track_caller]
            fn forward(&self, x: #first) -> #last {
                Self::forward::<#(#steps,)* #owned>(self, x)
            }
        }

        // With the bounds on a method, look-up always finds it: never "no method named `forward`".
        #[allow(dead_code, private_bounds)]
        impl #impl_generics #name #type_generics #own_bounds {
            /// Passes `x` through each layer in turn.
            #[track_caller]
            pub fn forward<#(#steps,)* #how>(&self, x: #first) -> #last where #(#method_bounds),* {
                #(#calls)*
                x
            }
        }

        #checks
    })
}

fn respan(ident: &Ident, span: Span) -> Ident {
    Ident::new(&ident.to_string(), span)
}

/// For each `#[input(..)]`, a function that is type-checked but never called.
fn checks(input: &DeriveInput, layers: &[Field]) -> syn::Result<TokenStream> {
    let name = &input.ident;
    let mut checks = TokenStream::new();
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("input")) {
        if !input.generics.params.is_empty() {
            let message =
                "`#[input]` cannot check a generic struct; put it on the model that uses this one";
            return Err(syn::Error::new_spanned(attribute, message));
        }
        let shape = &attribute.meta.require_list()?.tokens;
        // Every token of a call is located at its field, so that is where an error points.
        let calls = layers.iter().map(|layer| {
            let (member, span) = (&layer.member, Span::call_site().located_at(layer.span()));
            quote_spanned!(span=> let x = ::shapewise::nn::Forward::forward(&model.#member, x);)
        });
        checks.extend(quote! {
            const _: fn(&#name, ::shapewise::Tensor<#shape>) = |model, x| {
                #(#calls)*
                let _ = (model, x);
            };
        });
    }
    Ok(checks)
}
