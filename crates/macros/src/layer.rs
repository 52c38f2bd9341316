//! `layer!`: a layer's type from settings with PyTorch's names.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Ident, Token, parenthesized};

use crate::settings::{Settings, Value};
use crate::size::Size;

/// Each kind of layer with its settings, in the order in which they can go without their names.
const LAYERS: &[(&str, &str)] = &[
    ("Linear", "in_features out_features bias element"),
    (
        "Conv1d Conv2d Conv3d",
        "in_channels out_channels kernel_size stride padding dilation groups bias element",
    ),
    (
        "ConvTranspose1d ConvTranspose2d ConvTranspose3d",
        "in_channels out_channels kernel_size stride padding output_padding groups bias dilation element",
    ),
    (
        "MaxPool1d MaxPool2d MaxPool3d",
        "kernel_size stride padding dilation return_indices ceil_mode",
    ),
    ("AvgPool1d AvgPool2d AvgPool3d", "kernel_size stride padding ceil_mode"),
    ("BatchNorm1d BatchNorm2d BatchNorm3d", "num_features affine track_running_stats element"),
    ("LayerNorm", "normalized_shape elementwise_affine bias element"),
    ("RmsNorm", "normalized_shape elementwise_affine element"),
    ("GroupNorm", "num_groups num_channels affine element"),
    ("Embedding", "num_embeddings embedding_dim element"),
    ("Rnn Gru Lstm", "input_size hidden_size num_layers bias bidirectional element"),
    ("MultiheadAttention", "embed_dim num_heads bias add_bias_kv add_zero_attn kdim vdim element"),
    ("GroupedQueryAttention", "embed_dim num_heads num_key_value_heads bias element"),
    ("GatedFeedForward", "hidden_size intermediate_size bias element"),
    (
        "TransformerEncoderLayer TransformerDecoderLayer",
        "d_model nhead dim_feedforward bias element",
    ),
];

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let call = |input: ParseStream| {
        let (layer, inner): (Ident, _) = (input.parse()?, input.span());
        if !input.peek(syn::token::Paren) {
            return Err(syn::Error::new(
                inner,
                "the settings go in parentheses: `layer!(Conv2d(3, 16, kernel_size = 3))`",
            ));
        }
        let inner;
        parenthesized!(inner in input);
        Ok((
            layer,
            Punctuated::<_, Token![,]>::parse_terminated_with(&inner, Value::parse_setting)?,
        ))
    };
    let (layer, given) = call.parse2(input)?;
    let name = layer.to_string();
    let Some((_, names)) = LAYERS.iter().find(|(kinds, _)| kinds.split(' ').any(|own| own == name))
    else {
        let all = Vec::from_iter(LAYERS.iter().flat_map(|(kinds, _)| kinds.split(' '))).join(", ");
        return Err(syn::Error::new(
            layer.span(),
            format!("`layer!` has no settings for `{name}`; it has for {all}"),
        ));
    };
    let settings = Settings::new(&layer, names, given)?;
    let axes =
        name.strip_suffix('d').and_then(|rest| rest.chars().last()?.to_digit(10)).unwrap_or(0)
            as usize;
    build(&name[..name.len() - 2 * usize::from(axes > 0)], axes, &settings)
}

fn build(kind: &str, axes: usize, settings: &Settings) -> syn::Result<TokenStream> {
    let (nn, own, element) = (quote!(::shapewise::nn), format_ident!("{kind}"), settings.element());
    let part = |name, default| {
        Ok::<_, syn::Error>(if settings.flag(name, default)? {
            quote!(#nn::With)
        } else {
            quote!(#nn::Without)
        })
    };
    let constant =
        |name, default: Option<Size>| Ok::<_, syn::Error>(settings.size(name, default)?.constant());
    let (one, bias) = (|| Some(Size::of(1)), part("bias", true)?);
    // The form whose sizes are dims, if they are not all constants.
    let sized = |sizes: &[Size]| match sizes.iter().all(Size::is_constant) {
        true => (own.clone(), Vec::from_iter(sizes.iter().map(Size::constant))),
        false => (format_ident!("{kind}Of"), Vec::from_iter(sizes.iter().map(Size::dim))),
    };
    let [first, second] = [0, 1].map(|at| settings.name(at));
    Ok(match kind {
        "Linear" => {
            let (own, sizes) = sized(&[settings.size(first, None)?, settings.size(second, None)?]);
            quote!(#nn::#own<#(#sizes,)* #element, #bias>)
        }
        "Conv" => {
            let (own, sizes) = sized(&[
                settings.size(first, None)?,
                settings.size(second, None)?,
                settings.size("groups", one())?,
            ]);
            let (windows, [inputs, outputs, groups]) =
                (windows(kind, axes, settings)?, [0, 1, 2].map(|at| &sizes[at]));
            quote!(#nn::#own<#inputs, #outputs, #windows, #groups, #element, #bias>)
        }
        "ConvTranspose" => {
            let (inputs, outputs, groups) =
                (constant(first, None)?, constant(second, None)?, constant("groups", one())?);
            let windows = windows(kind, axes, settings)?;
            quote!(#nn::#own<#inputs, #outputs, #windows, #groups, #element, #bias>)
        }
        "MaxPool" | "AvgPool" => {
            let windows = windows(kind, axes, settings)?;
            match settings.flag("return_indices", false)? {
                true => quote!(#nn::WithIndices<#nn::#own<#windows>>),
                false => quote!(#nn::#own<#windows>),
            }
        }
        "BatchNorm" => {
            let ((own, sizes), affine, running) = (
                sized(&[settings.size(first, None)?]),
                part("affine", true)?,
                part("track_running_stats", true)?,
            );
            quote!(#nn::#own<#(#sizes,)* #axes, #element, #affine, #running>)
        }
        "LayerNorm" | "RmsNorm" => {
            let (own, affine, bias) = (
                format_ident!("{kind}Over"),
                part("elementwise_affine", true)?,
                (kind == "LayerNorm").then_some(bias),
            );
            let dims = settings.sizes(first)?.into_iter().map(|size| size.dim());
            quote!(#nn::#own<(#(#dims,)*), #element, #affine, #bias>)
        }
        _ => {
            let (first, second) = (constant(first, None)?, constant(second, None)?);
            let width = || settings.size(settings.name(0), None).ok();
            let (sizes, parts) = match kind {
                "GroupNorm" => (vec![], vec![part("affine", true)?]),
                "Embedding" => (vec![], vec![]),
                "GatedFeedForward" => (vec![], vec![bias]),
                "GroupedQueryAttention" => {
                    (vec![constant("num_key_value_heads", None)?], vec![bias])
                }
                "MultiheadAttention" => (
                    vec![constant("kdim", width())?, constant("vdim", width())?],
                    vec![bias, part("add_bias_kv", false)?, part("add_zero_attn", false)?],
                ),
                "Rnn" | "Gru" | "Lstm" => {
                    let (cell, layers) =
                        (format_ident!("{kind}Kind"), constant("num_layers", one())?);
                    let directions = 1 + usize::from(settings.flag("bidirectional", false)?);
                    return Ok(
                        quote!(#nn::Recurrent<#nn::#cell, #first, #second, #layers, #directions, #element, #bias>),
                    );
                }
                _ => (vec![constant("dim_feedforward", Some(Size::of(2048)))?], vec![bias]),
            };
            quote!(#nn::#own<#first, #second, #(#sizes,)* #element, #(#parts),*>)
        }
    })
}

/// An array if all axes have one window, as in the aliases such as `Conv2d`, and else a tuple.
fn windows(kind: &str, axes: usize, settings: &Settings) -> syn::Result<TokenStream> {
    let windows = (0..axes)
        .map(|axis| window(kind, (axis, axes), settings))
        .collect::<syn::Result<Vec<_>>>()?;
    let first = &windows[0];
    Ok(if windows.iter().all(|own| own.to_string() == first.to_string()) {
        quote!([#first; #axes])
    } else {
        quote!((#(#windows,)*))
    })
}

fn window(kind: &str, axis: (usize, usize), settings: &Settings) -> syn::Result<TokenStream> {
    let (shape, ceil) = (quote!(::shapewise::shape), settings.flag("ceil_mode", false)?);
    let size = |name, default: Option<TokenStream>| match settings.along(name, axis)? {
        Some(value) => Ok(value.size()?.constant()),
        None => default.ok_or_else(|| settings.missing(name)),
    };
    let kernel = size("kernel_size", None)?;
    let stride =
        size("stride", Some(if kind.ends_with("Pool") { kernel.clone() } else { quote!(1) }))?;
    let dilation = size("dilation", Some(quote!(1)))?;
    let Some(padding) =
        settings.along("padding", axis)?.filter(|own| own.size().is_err() && !own.is("valid"))
    else {
        let padding = size("padding", None).unwrap_or(quote!(0));
        return Ok(match kind {
            "ConvTranspose" => {
                let output = size("output_padding", Some(quote!(0)))?;
                quote!(#shape::TransposedWindow<#kernel, #stride, #padding, #output, #dilation>)
            }
            _ if ceil => quote!(#shape::CeilWindow<#kernel, #stride, #padding, #dilation>),
            _ => quote!(#shape::Window<#kernel, #stride, #padding, #dilation>),
        });
    };
    match padding.uneven() {
        _ if ceil || kind == "ConvTranspose" => {
            Err(padding.error("this layer's padding must be a number"))
        }
        Some([before, after]) => {
            Ok(quote!(#shape::UnevenWindow<#kernel, #stride, #before, #after, #dilation>))
        }
        None if padding.is("same") => Ok(quote!(#shape::SameWindow<#kernel, #stride, #dilation>)),
        None if padding.is("causal") => {
            Ok(quote!(#shape::CausalWindow<#kernel, #stride, #dilation>))
        }
        None => Err(padding
            .error("a padding is a number, `[before, after]`, \"same\", \"causal\" or \"valid\"")),
    }
}
