//! `#[step]` and `derive(Source)`, which declare a plan's step in `shapewise-kernels`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{
    Data, DeriveInput, Error, Expr, FnArg, GenericArgument, ImplItem, ImplItemFn, ItemImpl,
    PathArguments, Result, Type,
};

/// `T` of `&[T]` or `&mut [T]`.
fn slice_element(ty: &Type) -> Option<&Type> {
    let Type::Reference(reference) = ty else { return None };
    let Type::Slice(slice) = &*reference.elem else { return None };
    Some(&slice.elem)
}

/// `T` of `Operand<'_, T>`.
fn operand_element(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Operand")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    let GenericArgument::Type(element) = arguments.args.last()? else { return None };
    Some(element)
}

fn method<'a>(block: &'a ItemImpl, name: &str) -> Option<&'a ImplItemFn> {
    block.items.iter().find_map(|item| match item {
        ImplItem::Fn(function) if function.sig.ident == name => Some(function),
        _ => None,
    })
}

pub fn expand(options: TokenStream, block: &ItemImpl) -> Result<TokenStream> {
    let (mut unit, mut rounds, mut cost) = (quote!(None), quote!(None), quote!(len));
    let (mut in_place, mut source, mut grain) =
        (false, quote!(Some(std::sync::Arc::new(self.clone()))), None);
    let parser = syn::meta::parser(|meta| {
        let value = || meta.value()?.parse::<Expr>().map(|value| quote!(#value));
        match meta.path.require_ident()?.to_string().as_str() {
            "unit" => unit = value().map(|value| quote!(Some(#value)))?,
            "grain" => grain = value().map(|value| Some(quote!(Some(#value))))?,
            "block" => rounds = value().map(|value| quote!(Some(#value)))?,
            "cost" => cost = value()?,
            "in_place" => in_place = true,
            "host_only" => source = quote!(None),
            _ => return Err(meta.error("expected unit, grain, block, cost, in_place or host_only")),
        }
        Ok(())
    });
    parser.parse2(options)?;
    let grain = grain.unwrap_or_else(|| unit.clone());

    let run = method(block, "run").ok_or_else(|| Error::new_spanned(block, "a step has `run`"))?;
    let (mut parameters, mut pushes, mut given) = (Vec::new(), Vec::new(), Vec::new());
    let (mut elements, mut output, mut is_variadic) = (Vec::new(), None, false);
    // The first two are `&self` and the context.
    for (index, parameter) in run.sig.inputs.iter().skip(2).enumerate() {
        let FnArg::Typed(parameter) = parameter else { continue };
        let (name, ty) = (&parameter.pat, &*parameter.ty);
        let unknown = || Error::new_spanned(ty, "expected a slice or an `Operand`");
        match quote!(#name).to_string().trim_start_matches("mut ") {
            "scratch" => given.push(quote!(scratch)),
            "out" => output = slice_element(ty),
            _ => {
                if let Some(element) = operand_element(ty) {
                    parameters.push(quote!(#name: call::Elements<#element>));
                    pushes.push(quote!(arguments.push(#name.argument)));
                    given.push(quote!(given[#index].operand::<#element>()));
                    elements.push(element);
                } else if let Some(element) = slice_element(ty).and_then(operand_element) {
                    parameters.push(quote!(#name: Vec<call::Elements<#element>>));
                    pushes.push(quote!(arguments.extend(#name.iter().map(|own| own.argument))));
                    given.push(quote!(&call::operands::<#element>(given)[..given.len()]));
                    is_variadic = true;
                } else {
                    let element = slice_element(ty).ok_or_else(unknown)?;
                    parameters.push(quote!(#name: call::Slice<#element>));
                    pushes.push(quote!(arguments.push(#name.argument)));
                    given.push(quote!(given[#index].slice::<#element>()));
                    elements.push(element);
                }
            }
        }
    }
    let output = output.ok_or_else(|| Error::new_spanned(&run.sig, "a step writes `out`"))?;
    let scratch = match method(block, "scratch_bytes") {
        Some(_) => quote!(Some(self.scratch_bytes())),
        None => quote!(None),
    };
    let firmware_scratch = match method(block, "firmware_scratch_bytes") {
        Some(_) => quote!(Some(self.firmware_scratch_bytes())),
        None => scratch.clone(),
    };
    let outcome = match &run.sig.output {
        syn::ReturnType::Default => quote!(()),
        syn::ReturnType::Type(_, ty) => quote!(#ty),
    };
    let (step, generics) = (&block.self_ty, &run.sig.generics);
    let types: Vec<_> = generics.type_params().map(|param| &param.ident).collect();
    Ok(quote! {
        #block

        #[cfg(feature = "std")]
        const _: () = {
            use crate::steps::{Plain, call};

            impl #step {
                /// The step with the places of its operands.
                #[allow(clippy::too_many_arguments, clippy::multiple_bound_locations, unused_variables)]
                pub fn bind #generics (self, #(#parameters),*) -> call::Call
                where
                    #(#types: 'static,)* #(#elements: Plain,)* #output: Plain,
                {
                    #[allow(unused_mut)]
                    let mut arguments = Vec::new();
                    #(#pushes;)*
                    call::Call {
                        kind: stringify!(#step),
                        source: #source,
                        arguments,
                        is_variadic: #is_variadic,
                        output: <#output as Plain>::TYPE,
                        unit: #unit,
                        grain: #grain,
                        block: #rounds,
                        in_place: #in_place,
                        overwriting: None,
                        banded: None,
                        scratch_bytes: #scratch,
                        firmware_scratch_bytes: #firmware_scratch,
                        failure: <#outcome as call::Outcome>::FAILURE,
                        cost: {
                            let own = self.clone();
                            std::sync::Arc::new(move |len| own.cost(len))
                        },
                        run: std::sync::Arc::new(move |context, given, scratch, out| {
                            let out = crate::steps::slice_of_mut::<#output>(out);
                            call::Outcome::result(self.run::<#(#types),*>(context, #(#given,)* out))
                        }),
                    }
                }

                #[allow(unused_variables)]
                fn cost(&self, len: usize) -> usize {
                    #cost
                }
            }
        };
    })
}

/// A struct is written field by field, and an enum as `Debug` prints it.
pub fn derive_source(input: &DeriveInput) -> TokenStream {
    let name = &input.ident;
    let body = match &input.data {
        Data::Struct(data) => {
            let fields = data.fields.iter().map(|field| &field.ident);
            quote!(crate::steps::source::of_struct(
                stringify!(#name),
                &[#((stringify!(#fields), &self.#fields)),*]
            ))
        }
        _ => quote!(format!("rt::{}::{self:?}", stringify!(#name))),
    };
    quote! {
        #[cfg(feature = "std")]
        impl crate::steps::source::Source for #name {
            fn source(&self) -> String {
                #body
            }
        }
    }
}
