//! `einsum!`, in NumPy's notation or with einops' words.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, LitStr, Token};

use crate::pattern::{ELLIPSIS, Pattern};

/// The labels of each term. They are words if any term has a space between two, and else letters.
fn labels(pattern: &Pattern, terms: &[&str]) -> syn::Result<Vec<Vec<String>>> {
    let terms = terms
        .iter()
        .map(|term| Ok((pattern.words(term)?, term.trim())))
        .collect::<syn::Result<Vec<_>>>()?;
    let are_words = terms.iter().any(|(_, term)| term.contains(char::is_whitespace));
    let mut all = Vec::new();
    for (words, _) in terms {
        let labels: Vec<String> = words
            .into_iter()
            .flat_map(|word| {
                if are_words || word == ELLIPSIS {
                    vec![word.to_owned()]
                } else {
                    word.chars().map(String::from).collect()
                }
            })
            .collect();
        if let Some(odd) =
            labels.iter().find(|own| *own != ELLIPSIS && !own.starts_with(char::is_alphabetic))
        {
            return pattern
                .refuse(format!("`{odd}` is not a label; `rearrange!` splits and merges axes"));
        }
        let ellipses = labels.iter().filter(|own| *own == ELLIPSIS).count();
        if ellipses > 1 {
            return pattern.refuse("a term of this pattern has two ellipses");
        }
        pattern.check_rank(labels.len() - ellipses)?;
        all.push(labels);
    }
    Ok(all)
}

/// NumPy's rule: the ellipsis, and then the labels that come once, in the order of the alphabet.
fn implied_output(inputs: &[Vec<String>]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    inputs.iter().flatten().for_each(|label| *counts.entry(label.clone()).or_insert(0) += 1);
    counts
        .into_iter()
        .filter(|(label, count)| *count == 1 || label == ELLIPSIS)
        .map(|(label, _)| label)
        .collect()
}

pub fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let arguments = |input: ParseStream| {
        let literal = input.parse::<LitStr>().map_err(|error| {
            syn::Error::new(
                error.span(),
                "the pattern comes first, as in `einsum!(\"ij,jk->ik\", a, b)`",
            )
        })?;
        input.parse::<Token![,]>()?;
        Ok((literal, Punctuated::<Expr, Token![,]>::parse_terminated(input)?))
    };
    let (literal, operands) = arguments.parse2(input)?;
    let mut pattern = Pattern::new(literal);
    let (text, span) = (pattern.text.clone(), pattern.span);
    let (left, right) =
        text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
    let mut inputs = labels(&pattern, &Vec::from_iter(left.split(',').chain(right)))?;
    let output = right.and_then(|_| inputs.pop()).unwrap_or_else(|| implied_output(&inputs));
    if inputs.len() != operands.len() {
        return pattern.refuse(format!(
            "this pattern has {} terms, but there are {} tensors",
            inputs.len(),
            operands.len()
        ));
    }

    let tensors: Vec<_> = operands.iter().map(|_| pattern.variable()).collect();
    // Each label with its type so far. The ellipsis comes first.
    let mut known: Vec<(&str, Ident)> = vec![(
        ELLIPSIS,
        pattern.bind(quote_spanned!(span=> ::shapewise::private::Type::<()>::NEW)),
    )];
    for (term, tensor) in inputs.iter().zip(&tensors) {
        for (label, own) in term.iter().zip(pattern.axes(
            tensor,
            term.len(),
            term.iter().position(|own| own == ELLIPSIS),
        )) {
            match known.iter_mut().find(|(other, _)| other == label) {
                Some((ELLIPSIS, earlier)) => {
                    *earlier = pattern.bind(quote_spanned!(span=> #earlier.broadcast(#own)))
                }
                Some((_, earlier)) => {
                    *earlier = pattern.bind(quote_spanned!(span=> #earlier.meet(#own)))
                }
                None => known.push((label, own)),
            }
        }
    }
    let (number, mut axes) =
        (|label: &String| known.iter().position(|(own, _)| own == label), Vec::new());
    for (at, label) in output.iter().enumerate() {
        match number(label) {
            _ if output[..at].contains(label) => {
                return pattern
                    .refuse(format!("`{label}` comes twice on the right of this pattern"));
            }
            None => {
                return pattern.refuse(format!("`{label}` is only on the right of this pattern"));
            }
            Some(number) => axes.push((known[number].1.clone(), number == 0)),
        }
    }
    let numbers = |term: &Vec<String>| {
        let numbers = term.iter().filter_map(number);
        quote!(&[#(#numbers),*])
    };
    let (inputs, output, shape, code) =
        (inputs.iter().map(numbers), numbers(&output), pattern.shape(&axes), &pattern.code);
    let operands = operands.iter();
    Ok(quote_spanned! {span=>
        (match (#(::shapewise::private::tensor(&(#operands)),)*) {
            (#(#tensors,)*) => {
                #code
                ::shapewise::private::Einsum { text: #text, inputs: &[#(#inputs),*], output: #output }
                    .apply(&[#(#tensors.as_dyn()),*], #shape)
            }
        })
    })
}
