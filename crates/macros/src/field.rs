//! A struct's fields, with their `#[module(..)]` attributes.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Expr, Generics, Ident, LitStr, Member, Token, Type, TypeParamBound};

pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub role: Role,
    /// Whether its matrices are transposed in files.
    pub transposed: bool,
    pub init: Option<Expr>,
    /// Calls of `with_` methods on the new value.
    pub settings: Vec<(Ident, Expr)>,
}

pub enum Role {
    /// A module whose keys start with this name.
    Named(String),
    /// A module whose keys are those of its parent.
    Flattened,
    /// Plain data.
    Skipped,
}

pub fn fields<'a>(input: &'a DeriveInput, derive: &str) -> syn::Result<Vec<Field<'a>>> {
    let Data::Struct(data) = &input.data else {
        return Err(syn::Error::new_spanned(
            &input.ident,
            format!("`{derive}` can be derived only for a struct"),
        ));
    };
    let mut fields: Vec<Field> = Vec::new();
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let parsed = Field::parse(field, member)?;
        if let Role::Named(name) = &parsed.role
            && fields
                .iter()
                .any(|earlier| matches!(&earlier.role, Role::Named(taken) if taken == name))
        {
            return Err(syn::Error::new_spanned(
                field,
                format!("another field is already named {name:?}"),
            ));
        }
        fields.push(parsed);
    }
    Ok(fields)
}

impl<'a> Field<'a> {
    fn parse(field: &'a syn::Field, member: Member) -> syn::Result<Self> {
        let (mut role, mut transposed, mut init, mut settings) = (None, false, None, Vec::new());
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("module"))
        {
            attribute.parse_nested_meta(|meta| {
                let key = meta.path.require_ident()?;
                let chosen = match key.to_string().as_str() {
                    "skip" => Role::Skipped,
                    "flatten" => Role::Flattened,
                    "rename" => Role::Named(meta.value()?.parse::<LitStr>()?.value()),
                    "transposed" if !meta.input.peek(Token![=]) => {
                        transposed = true;
                        return Ok(());
                    }
                    "init" => {
                        init = Some(meta.value()?.parse()?);
                        return Ok(());
                    }
                    _ if meta.input.peek(Token![=]) => {
                        settings.push((Ident::new(&format!("with_{}", key.unraw()), key.span()), meta.value()?.parse()?));
                        return Ok(());
                    }
                    _ => return Err(meta.error("expected `skip`, `flatten`, `transposed`, `rename = \"..\"`, `init = ..`, or a setting such as `eps = 1e-3`")),
                };
                match role.replace(chosen) {
                    Some(_) => Err(meta.error("a field can have only one of `skip`, `flatten` and `rename`")),
                    None => Ok(()),
                }
            })?;
        }
        if transposed && matches!(role, Some(Role::Skipped)) {
            return Err(syn::Error::new_spanned(
                field,
                "a skipped field is not in files, and so cannot be `transposed`",
            ));
        }
        let role = role.unwrap_or_else(|| Role::Named(name_of(&member)));
        Ok(Self { member, ty: &field.ty, role, transposed, init, settings })
    }

    pub fn is_module(&self) -> bool {
        !matches!(self.role, Role::Skipped)
    }

    /// Where errors about this field point.
    pub fn span(&self) -> Span {
        match &self.member {
            Member::Named(name) => name.span(),
            Member::Unnamed(_) => syn::spanned::Spanned::span(self.ty),
        }
    }

    /// Whether its type names one of the struct's type parameters, and so needs a bound.
    pub fn is_generic(&self, generics: &Generics) -> bool {
        generics.type_params().any(|param| self.mentions(&param.ident))
    }

    /// Whether it is a layer with generic sizes, which may have an `Init` only if they divide.
    pub fn may_divide(&self, input: &DeriveInput) -> bool {
        // For these, the lack of an `Init` is an error of the struct itself, whatever its sizes.
        let others = ["Param", "Buffer", "State", "Tensor", "Vec", "Option", "BTreeMap", "HashMap"];
        self.is_module()
            && self.init.is_none()
            && input.generics.const_params().any(|param| self.mentions(&param.ident))
            && !others.iter().any(|name| self.mentions(&Ident::new(name, Span::call_site())))
    }

    /// Whether its type plainly borrows nothing: it names no lifetime of the struct, and only type
    /// parameters that are declared `'static`.
    pub fn is_static(&self, generics: &Generics) -> bool {
        let is_static = |bound: &TypeParamBound| matches!(bound, TypeParamBound::Lifetime(own) if own.ident == "static");
        let types = generics.type_params().filter(|param| !param.bounds.iter().any(is_static));
        let lifetimes = generics.lifetimes().map(|param| &param.lifetime.ident);
        let own = Ident::new("Self", Span::call_site());
        !types
            .map(|param| &param.ident)
            .chain(lifetimes)
            .chain([&own])
            .any(|name| self.mentions(name))
    }

    fn mentions(&self, name: &Ident) -> bool {
        fn mentions(tokens: TokenStream, name: &Ident) -> bool {
            tokens.into_iter().any(|token| match token {
                TokenTree::Ident(ident) => ident == *name,
                TokenTree::Group(group) => mentions(group.stream(), name),
                _ => false,
            })
        }
        mentions(self.ty.to_token_stream(), name)
    }
}

pub fn name_of(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}
