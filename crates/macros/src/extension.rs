//! `#[extension(Name)]`, which turns an `impl` of a tensor's methods into a trait and its one impl.
//!
//! A turbofish must list all of a method's generic parameters. Those that are the trait's are left to inference.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ImplItem, ItemImpl};

pub fn expand(name: &TokenStream, block: &ItemImpl) -> TokenStream {
    let ItemImpl { attrs, generics, self_ty, items, .. } = block;
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let methods = || {
        items
            .iter()
            .filter_map(|item| if let ImplItem::Fn(method) = item { Some(method) } else { None })
    };
    let declarations = methods().map(|method| {
        let (attrs, signature) = (&method.attrs, &method.sig);
        quote!(#(#attrs)* #signature;)
    });
    let definitions = methods().map(|method| {
        let (signature, body) = (&method.sig, &method.block);
        quote!(#signature #body)
    });
    quote! {
        #(#attrs)*
        pub trait #name #parameters: crate::methods::sealed::Sealed + Sized #bounds {
            #(#declarations)*
        }

        impl #parameters #name #arguments for #self_ty #bounds {
            #(#definitions)*
        }
    }
}
