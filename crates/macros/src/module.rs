//! `derive(Module)`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Expr, Generics, parse_quote};

use crate::field::{Field, Role, fields, name_of};

pub fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (name, fields) = (&input.ident, fields(input, "Module")?);
    let (mut module_generics, mut init_generics) = (input.generics.clone(), input.generics.clone());
    for field in fields.iter().filter(|field| field.is_generic(&input.generics)) {
        if field.is_module() {
            require(&mut module_generics, field, quote!(::shapewise::nn::Module));
        }
        match (&field.init, field.is_module()) {
            (None, true) if field.may_divide(input) => {
                require(&mut init_generics, field, quote!(::shapewise::nn::Module))
            }
            (None, true) => require(&mut init_generics, field, quote!(::shapewise::nn::Init)),
            (None, false) => require(&mut init_generics, field, quote!(::core::default::Default)),
            (Some(_), true) => require(&mut init_generics, field, quote!(::shapewise::nn::Module)),
            (Some(_), false) => {}
        }
    }
    for Field { ty, .. } in fields.iter().filter(|field| field.may_divide(input)) {
        init_generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(Self: ::shapewise::nn::derive::Builds<#ty>));
    }
    let (impl_generics, type_generics, module_bounds) = module_generics.split_for_impl();
    let init_bounds = &init_generics.where_clause;

    let visits = fields.iter().map(|field| visit(field, &input.generics, false));
    let visits_mut = fields.iter().map(|field| visit(field, &input.generics, true));
    let members = fields.iter().map(|field| &field.member);
    let values = fields.iter().map(|field| value(field, input)).collect::<syn::Result<Vec<_>>>()?;
    Ok(quote! {
        #[automatically_derived]
        impl #impl_generics ::shapewise::nn::Module for #name #type_generics #module_bounds {
            fn visit(&self, __visitor: &mut ::shapewise::nn::Visitor<'_>) {
                #(#visits)*
            }

            fn visit_mut(&mut self, __visitor: &mut ::shapewise::nn::VisitorMut<'_>) {
                #(#visits_mut)*
            }
        }

        #[automatically_derived]
        impl #impl_generics ::shapewise::nn::Init for #name #type_generics #init_bounds {
            fn init<__R: ::shapewise::rand::Rng + ?::core::marker::Sized>(__rng: &mut __R) -> Self {
                Self { #(#members: #values),* }
            }
        }
    })
}

fn require(generics: &mut Generics, Field { ty, .. }: &Field, bound: TokenStream) {
    generics.make_where_clause().predicates.push(parse_quote!(#ty: #bound));
}

fn visit(field: &Field, generics: &Generics, mutable: bool) -> TokenStream {
    let (Field { member, ty, .. }, visitor) = (field, quote!(__visitor));
    let (borrow, method, offer) = match mutable {
        true => (quote!(&mut), quote!(visit_mut), quote!(offer_mut)),
        false => (quote!(&), quote!(visit), quote!(offer)),
    };
    let child = located_at(quote!(#borrow self.#member), field);
    let call = match &field.role {
        Role::Named(name) => quote!(#visitor.child(#name, #child);),
        Role::Flattened => quote!(::shapewise::nn::Module::#method(#child, #visitor);),
        Role::Skipped => {
            let (name, is_static) = (name_of(member), field.is_static(generics));
            quote!({
                #[allow(unused_imports)]
                use ::shapewise::nn::derive::{ByClone as _, ByConversion as _, ByNothing as _};
                let __probe = ::shapewise::nn::derive::Probe::<#ty, #is_static>(::core::marker::PhantomData);
                (&&&__probe).#offer(#name, #child, #visitor);
            })
        }
    };
    if field.transposed { quote!(#visitor.transposed(|#visitor| { #call });) } else { call }
}

/// Makes an error in `tokens` point at `field`.
fn located_at(tokens: TokenStream, field: &Field) -> TokenStream {
    let locate = |mut token: proc_macro2::TokenTree| {
        token.set_span(token.span().located_at(field.span()));
        token
    };
    tokens.into_iter().map(locate).collect()
}

fn value(field: &Field, input: &DeriveInput) -> syn::Result<TokenStream> {
    let (ty, rng) = (field.ty, quote!(__rng));
    let mut value = match &field.init {
        Some(Expr::Closure(closure)) if closure.inputs.len() == 1 => {
            let (pattern, body) = (&closure.inputs[0], &closure.body);
            quote!({ let #pattern = &mut *#rng; #body })
        }
        Some(Expr::Closure(closure)) => {
            return Err(syn::Error::new_spanned(
                closure,
                "the closure takes one argument, the random generator",
            ));
        }
        Some(value) => quote!(#value),
        None if field.may_divide(input) => {
            quote!(<Self as ::shapewise::nn::derive::Builds<#ty>>::layer(#rng))
        }
        None if field.is_module() => quote!(<#ty as ::shapewise::nn::Init>::init(#rng)),
        None => quote!(<#ty as ::core::default::Default>::default()),
    };
    for (method, argument) in &field.settings {
        value = quote!(<#ty>::#method(#value, #argument));
    }
    if !field.is_module() && field.init.is_some() {
        value = quote!(::shapewise::nn::derive::with_real_draws::<#ty>(|| #value));
    }
    Ok(value)
}
