//! The settings that `layer!` is given.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Ident, LitBool, LitStr, Token, bracketed, parenthesized, token};

use crate::size::{Size, Words};

pub struct Value {
    span: Span,
    form: Form,
}

enum Form {
    Size(Size),
    Flag(bool),
    Text(String),
    /// A value for each axis.
    Tuple(Vec<Value>),
    /// Padding before and after.
    Pair(Vec<Value>),
}

impl Value {
    pub fn parse_setting(input: ParseStream) -> syn::Result<(Option<Ident>, Self)> {
        let name = input.peek2(Token![=]).then(|| input.parse()).transpose()?;
        name.as_ref().map(|_| input.parse::<Token![=]>()).transpose()?;
        Ok((name, Self::parse(input)?))
    }

    fn parse(input: ParseStream) -> syn::Result<Self> {
        let list = |input: ParseStream| {
            Punctuated::<_, Token![,]>::parse_terminated_with(input, Self::parse)
                .map(Vec::from_iter)
        };
        let span = input.span();
        let inner;
        let form = if input.peek(LitBool) {
            Form::Flag(input.parse::<LitBool>()?.value)
        } else if input.peek(LitStr) {
            Form::Text(input.parse::<LitStr>()?.value())
        } else if input.peek(token::Bracket) {
            bracketed!(inner in input);
            Form::Pair(list(&inner)?)
        } else if input.peek(token::Paren) && Size::parse(&input.fork(), Words::ByCase).is_err() {
            parenthesized!(inner in input);
            Form::Tuple(list(&inner)?)
        } else {
            Form::Size(Size::parse(input, Words::ByCase)?.folded())
        };
        Ok(Self { span, form })
    }

    pub fn error(&self, message: impl std::fmt::Display) -> syn::Error {
        syn::Error::new(self.span, message)
    }

    pub fn size(&self) -> syn::Result<Size> {
        match &self.form {
            Form::Size(size) => Ok(size.clone()),
            _ => Err(self.error("expected a size")),
        }
    }

    pub fn is(&self, text: &str) -> bool {
        matches!(&self.form, Form::Text(own) if own == text)
    }

    pub fn uneven(&self) -> Option<[TokenStream; 2]> {
        let Form::Pair(pair) = &self.form else { return None };
        let [before, after] = &pair[..] else { return None };
        Some([before.size().ok()?.constant(), after.size().ok()?.constant()])
    }
}

pub struct Settings {
    layer: Ident,
    /// All that the layer has, with those that are given.
    all: Vec<(&'static str, Option<Value>)>,
}

impl Settings {
    pub fn new(
        layer: &Ident,
        names: &'static str,
        given: impl IntoIterator<Item = (Option<Ident>, Value)>,
    ) -> syn::Result<Self> {
        let (mut all, mut are_named) =
            (Vec::from_iter(names.split(' ').map(|name| (name, None))), false);
        // PyTorch has other settings between the later ones, so those could be taken for each other.
        let in_order = names
            .split(' ')
            .take_while(|own| {
                !["bias", "affine", "elementwise_affine", "element", "return_indices", "ceil_mode"]
                    .contains(own)
            })
            .count();
        for (at, (name, value)) in given.into_iter().enumerate() {
            let slot = match &name {
                None if are_named || at >= in_order => {
                    return Err(value.error("this setting needs its name"));
                }
                None => &mut all[at],
                Some(name) => all.iter_mut().find(|(own, _)| name == own).ok_or_else(|| {
                    syn::Error::new(
                        name.span(),
                        format!(
                            "`{layer}` has no setting `{name}`; its type has {}",
                            names.replace(' ', ", ")
                        ),
                    )
                })?,
            };
            if slot.1.is_some() {
                return Err(value.error(format!("`{}` is given twice", slot.0)));
            }
            (slot.1, are_named) = (Some(value), are_named || name.is_some());
        }
        Ok(Self { layer: layer.clone(), all })
    }

    pub fn name(&self, at: usize) -> &'static str {
        self.all[at].0
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.all.iter().find(|(own, _)| *own == name)?.1.as_ref()
    }

    pub fn missing(&self, name: &str) -> syn::Error {
        syn::Error::new(self.layer.span(), format!("`{}` needs its `{name}`", self.layer))
    }

    pub fn size(&self, name: &str, default: Option<Size>) -> syn::Result<Size> {
        self.get(name)
            .map(Value::size)
            .or(default.map(Ok))
            .unwrap_or_else(|| Err(self.missing(name)))
    }

    pub fn sizes(&self, name: &str) -> syn::Result<Vec<Size>> {
        match self.get(name) {
            Some(Value { form: Form::Tuple(each) | Form::Pair(each), .. }) => {
                each.iter().map(Value::size).collect()
            }
            _ => Ok(vec![self.size(name, None)?]),
        }
    }

    /// The value for one of `count` axes.
    pub fn along(&self, name: &str, (axis, count): (usize, usize)) -> syn::Result<Option<&Value>> {
        match self.get(name) {
            Some(Value { form: Form::Tuple(each), .. }) if each.len() == count => {
                Ok(Some(&each[axis]))
            }
            Some(value @ Value { form: Form::Tuple(each), .. }) => Err(value.error(format!(
                "`{}` has {count} axes, but this `{name}` has {}",
                self.layer,
                each.len()
            ))),
            // In PyTorch, a list has one for each axis.
            Some(value @ Value { form: Form::Pair(_), .. }) if count > 1 => Err(value.error(
                "a value for each axis goes in parentheses, as in `(1, 2)` or `([0, 1], [0, 1])`",
            )),
            value => Ok(value),
        }
    }

    pub fn flag(&self, name: &str, default: bool) -> syn::Result<bool> {
        match self.get(name) {
            None => Ok(default),
            Some(Value { form: Form::Flag(flag), .. }) => Ok(*flag),
            Some(value) => Err(value.error("expected `true` or `false`")),
        }
    }

    pub fn element(&self) -> TokenStream {
        match self.get("element") {
            None => quote!(f32),
            Some(Value { form: Form::Size(Size::Constant(name) | Size::Dim(name)), .. }) => {
                name.clone()
            }
            Some(value) => value.error("expected a type, such as `f64`").into_compile_error(),
        }
    }
}
