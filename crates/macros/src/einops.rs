//! `rearrange!`, `reduce!` and `repeat!`, in einops' notation.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, LitStr, Token};

use crate::pattern::{ELLIPSIS, Pattern};
use crate::size::{Size, Words};

const REDUCTIONS: [&str; 7] = ["sum", "mean", "max", "min", "prod", "any", "all"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Rearrange,
    Reduce,
    Repeat,
}

/// One axis of a tensor: the axes of the pattern that it is made of. `None` is an ellipsis on its own.
type Group = Option<Vec<usize>>;

struct Axis {
    name: String,
    /// An expression of the dim, if its size is given.
    value: Option<TokenStream>,
}

struct Call {
    pattern: Pattern,
    /// The first is the ellipsis.
    axes: Vec<Axis>,
}

impl Call {
    fn side(&mut self, text: &str) -> syn::Result<Vec<Group>> {
        let (mut groups, mut open, mut seen) = (Vec::new(), None::<Vec<usize>>, Vec::new());
        for word in self.pattern.words(text)? {
            let axis = match (word, word.parse::<usize>()) {
                ("(", _) if open.is_none() => {
                    open = Some(Vec::new());
                    continue;
                }
                (")", _) if open.is_some() => {
                    groups.push(open.take());
                    continue;
                }
                ("(", _) => return self.pattern.refuse("parentheses in a pattern cannot nest"),
                (")", _) => {
                    return self.pattern.refuse("this pattern has a `)` that closes nothing");
                }
                (_, Ok(1)) => None,
                (_, Ok(size @ 2..)) => {
                    let value = Some(quote!(::shapewise::Const::<#size>));
                    self.axes.push(Axis { name: word.to_owned(), value });
                    Some(self.axes.len() - 1)
                }
                _ if word.starts_with(|own: char| own.is_numeric() || own == '_') => {
                    return self
                        .pattern
                        .refuse(format!("`{word}` is not a name for an axis, nor a size over 0"));
                }
                _ => Some(self.axes.iter().position(|own| own.name == word).unwrap_or_else(|| {
                    self.axes.push(Axis { name: word.to_owned(), value: None });
                    self.axes.len() - 1
                })),
            };
            if axis.is_some() && seen.contains(&axis) {
                return self
                    .pattern
                    .refuse(format!("`{word}` comes twice on one side of this pattern"));
            }
            seen.push(axis);
            match &mut open {
                Some(group) => group.extend(axis),
                None => groups.push((word != ELLIPSIS).then(|| Vec::from_iter(axis))),
            }
        }
        if open.is_some() {
            return self.pattern.refuse("this pattern has a `(` that is not closed");
        }
        self.pattern.check_rank(groups.iter().flatten().count())?;
        Ok(groups)
    }

    fn size(&mut self, input: ParseStream) -> syn::Result<()> {
        let name: Ident = input.parse()?;
        input.parse::<Token![=]>()?;
        let value = fixed_size(input)
            .map_or_else(|| input.parse::<Expr>().map(|value| quote!(#value)), Ok)?;
        let message = match self.axes.iter_mut().find(|own| name == own.name) {
            Some(Axis { value: own @ None, .. }) => {
                *own = Some(value);
                return Ok(());
            }
            Some(_) => format!("the size of `{name}` is given twice"),
            None => format!("the pattern has no axis `{name}`"),
        };
        Err(syn::Error::new(name.span(), message))
    }

    fn check(&self, kind: Kind, left: &[Group], right: &[Group]) -> syn::Result<()> {
        let has = |side: &[Group], axis| {
            side.iter().any(|group| group.as_ref().map_or(axis == 0, |own| own.contains(&axis)))
        };
        for (axis, Axis { name, value }) in self.axes.iter().enumerate() {
            let message = match (has(left, axis), has(right, axis)) {
                (true, false) if kind != Kind::Reduce => {
                    format!("`{name}` is only on the left of this pattern; `reduce!` removes axes")
                }
                (false, true) if axis == 0 => {
                    "the ellipsis is only on the right of this pattern".to_owned()
                }
                (false, true) if kind != Kind::Repeat => {
                    format!("`{name}` is only on the right of this pattern; `repeat!` adds axes")
                }
                (false, true) if value.is_none() => {
                    format!("the new axis `{name}` needs a size, as in `{name} = 2`")
                }
                _ => continue,
            };
            return self.pattern.refuse(message);
        }
        for group in left.iter().flatten() {
            if group.contains(&0) {
                return self
                    .pattern
                    .refuse("on the left of a pattern, an ellipsis cannot be in parentheses");
            }
            let mut unknown =
                group.iter().map(|&axis| &self.axes[axis]).filter(|own| own.value.is_none());
            if let (Some(Axis { name, .. }), Some(other)) = (unknown.next(), unknown.next()) {
                return self.pattern.refuse(format!(
                    "`{name}` or `{}` needs a size, as in `{name} = 2`",
                    other.name
                ));
            }
        }
        Ok(())
    }

    fn product(&mut self, factors: Vec<Ident>) -> Ident {
        let span = self.pattern.span;
        let product = factors
            .into_iter()
            .rev()
            .reduce(|b, a| self.pattern.bind(quote_spanned!(span=> #a.and(#b).times())));
        product.unwrap_or_else(|| {
            self.pattern.bind(
                quote_spanned!(span=> ::shapewise::private::Type::<::shapewise::Const<1>>::NEW),
            )
        })
    }

    /// Works out the type of each axis, and gives the result's shape.
    fn types(
        &mut self,
        tensor: &Ident,
        mut types: Vec<Option<Ident>>,
        left: &[Group],
        right: &[Group],
    ) -> TokenStream {
        let span = self.pattern.span;
        for (group, whole) in left.iter().zip(self.pattern.axes(
            tensor,
            left.len(),
            left.iter().position(Option::is_none),
        )) {
            let group = group.as_deref().unwrap_or(&[0]);
            if let &[first, .., last] = group {
                let [first, last] = [first, last].map(|axis| match &types[axis] {
                    Some(given) => quote!(#given),
                    None => quote!(::shapewise::private::Type::<::shapewise::Dyn>::NEW),
                });
                self.pattern.code.extend(quote_spanned!(span=> ::shapewise::private::check!(splits_in_order, #whole.split(#first, #last).known());));
            }
            let given: Vec<_> = group.iter().filter_map(|&axis| types[axis].clone()).collect();
            if let Some(&unknown) = group.iter().find(|&&axis| types[axis].is_none()) {
                types[unknown] = Some(given.iter().fold(whole, |rest, part| {
                    self.pattern.bind(quote_spanned!(span=> #rest.and(#part).over()))
                }));
                continue;
            }
            let size = self.product(given);
            self.pattern.code.extend(quote_spanned!(span=> ::shapewise::private::check!(matches_pattern, #whole.check(#size).known());));
            if let &[only] = group {
                // The axis may have a name, which a number beside it would not.
                types[only] =
                    Some(self.pattern.bind(quote_spanned!(span=> #whole.and(#size).either())));
            }
        }
        let own =
            |axis: usize| types[axis].clone().expect("each axis is on the left, or has a size");
        let mut axes = Vec::new();
        for group in right {
            let Some(group) = group else {
                axes.push((own(0), true));
                continue;
            };
            let count =
                |pattern: &mut Pattern, list| pattern.bind(quote_spanned!(span=> #list.count()));
            let factors = group
                .iter()
                .map(|&axis| if axis == 0 { count(&mut self.pattern, own(0)) } else { own(axis) })
                .collect();
            axes.push((self.product(factors), false));
        }
        self.pattern.shape(&axes)
    }
}

/// A size with no variable in it, as a value.
fn fixed_size(input: ParseStream) -> Option<TokenStream> {
    fn is_fixed(size: &Size, is_braced: bool) -> bool {
        match size {
            Size::Constant(name) => is_braced || !name.to_string().contains(char::is_lowercase),
            Size::Formula(left, _, right) => {
                is_fixed(left, is_braced) && is_fixed(right, is_braced)
            }
            _ => true,
        }
    }
    let (ahead, is_braced) = (input.fork(), input.peek(syn::token::Brace));
    let size = Size::parse(&ahead, Words::ByCase).ok().filter(|size| is_fixed(size, is_braced));
    let dim = size.filter(|_| ahead.is_empty() || ahead.peek(Token![,]))?.folded().dim();
    input.advance_to(&ahead);
    Some(quote!(<#dim as ::core::default::Default>::default()))
}

fn reduction(input: ParseStream) -> syn::Result<Ident> {
    let expected = format!("expected a reduction: {}", REDUCTIONS.join(", "));
    input.parse::<Token![,]>().map_err(|error| syn::Error::new(error.span(), &expected))?;
    let span = input.span();
    let name = if input.peek(LitStr) {
        input.parse::<LitStr>()?.value()
    } else {
        input.parse::<Ident>()?.to_string()
    };
    match REDUCTIONS.contains(&&*name) {
        true => Ok(format_ident!("{name}_axes", span = span)),
        false => Err(syn::Error::new(span, expected)),
    }
}

pub fn expand(kind: Kind, input: TokenStream) -> syn::Result<TokenStream> {
    (|input: ParseStream| parse(kind, input)).parse2(input)
}

fn parse(kind: Kind, input: ParseStream) -> syn::Result<TokenStream> {
    let (operand, _, literal): (Expr, Token![,], LitStr) =
        (input.parse()?, input.parse()?, input.parse()?);
    let mut call = Call {
        pattern: Pattern::new(literal),
        axes: vec![Axis { name: ELLIPSIS.to_owned(), value: None }],
    };
    let (text, span) = (call.pattern.text.clone(), call.pattern.span);
    let Some((left, right)) = text.split_once("->") else {
        return call.pattern.refuse("this pattern needs a `->`, as in \"a b -> b a\"");
    };
    let (left, right) = (call.side(left)?, call.side(right)?);
    let (op, reduce) = match kind {
        Kind::Rearrange => ("rearrange", quote!(::core::option::Option::None)),
        Kind::Repeat => ("repeat", quote!(::core::option::Option::None)),
        Kind::Reduce => {
            let method = reduction(input)?;
            (
                "reduce",
                quote_spanned!(span=> ::core::option::Option::Some(|x, axes| x.#method(axes))),
            )
        }
    };
    while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
        call.size(input)?;
    }
    call.check(kind, &left, &right)?;

    let (tensor, mut sizes, mut types) = (call.pattern.variable(), Vec::new(), Vec::new());
    for value in call.axes.iter().map(|axis| &axis.value) {
        let value = value.as_ref().map(|value| {
            call.pattern
                .bind(quote_spanned!(span=> ::shapewise::private::IntoDim::into_dim(#value)))
        });
        sizes.push(match &value {
            Some(value) => quote!(::core::option::Option::Some(::shapewise::Dim::size(#value))),
            None => quote!(::core::option::Option::None),
        });
        types.push(value.map(|value| {
            call.pattern.bind(quote_spanned!(span=> ::shapewise::private::Type::of(&#value)))
        }));
    }
    let (shape, code) = (call.types(&tensor, types, &left, &right), &call.pattern.code);
    let [left, right] = [left, right].map(|side| {
        let groups = side.into_iter().map(|group| match group {
            Some(axes) => quote!(::core::option::Option::Some(&[#(#axes),*])),
            None => quote!(::core::option::Option::None),
        });
        quote!(&[#(#groups),*])
    });
    Ok(quote_spanned! {span=>
        (match ::shapewise::private::tensor(&(#operand)) {
            #tensor => {
                #code
                ::shapewise::private::Einops { op: #op, text: #text, left: #left, right: #right }
                    .apply(#tensor, &[#(#sizes),*], #reduce, #shape)
            }
        })
    })
}
