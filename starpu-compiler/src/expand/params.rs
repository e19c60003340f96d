//! A codelet's parameters, as a task takes them. This goes by their spelling alone, so it works for any Rust.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;

use super::options::{Mode, Options};
use crate::error::{Error, Result};
use crate::front::hir::Family;
use crate::front::items::{last_name, typed_params};
use crate::front::types::{family, is_static, type_arguments};

pub struct Param {
    pub name: syn::Ident,
    pub ty: syn::Type,
    pub data: Option<Data>,
}

pub struct Data {
    /// The runtime's `Kind`.
    pub kind: TokenStream,
    pub element: syn::Type,
    pub writable: bool,
    pub views: usize,
}

fn ungrouped(ty: &syn::Type) -> &syn::Type {
    match ty {
        syn::Type::Group(syn::TypeGroup { elem, .. }) | syn::Type::Paren(syn::TypeParen { elem, .. }) => {
            ungrouped(elem)
        }
        _ => ty,
    }
}

/// The family and the element of a matrix or CSR view, and whether it is writable.
fn view(ty: &syn::Type) -> Option<(Family, &syn::Type, bool)> {
    let syn::Type::Path(syn::TypePath { path, .. }) = ungrouped(ty) else { return None };
    let (name, arguments) = (last_name(path), type_arguments(path.segments.last()?));
    Some((
        family(&name).filter(|family| matches!(family, Family::Matrix | Family::Csr))?,
        arguments.first()?,
        name == "MatrixMut",
    ))
}

fn data(ty: &syn::Type) -> Result<Option<Data>> {
    let data =
        |kind, element: &syn::Type, writable, views| Ok(Some(Data { kind, element: element.clone(), writable, views }));
    match (ungrouped(ty), view(ty)) {
        (_, Some((Family::Matrix, element, writable))) => {
            data(quote!(::starpu::Matrix<#element>), element, writable, 1)
        }
        (_, Some((_, element, _))) => data(quote!(::starpu::Csr<#element>), element, false, 3),
        (syn::Type::Reference(reference), _) if !is_static(reference) => match ungrouped(&reference.elem) {
            syn::Type::Slice(syn::TypeSlice { elem, .. }) => {
                data(quote!([#elem]), elem, reference.mutability.is_some(), 1)
            }
            inner if view(inner).is_some() => Err(Error::at(ty, "a codelet takes a view by value", "remove the `&`")),
            syn::Type::Path(path) if path.path.is_ident("str") => {
                Err(Error::at(ty, "a task cannot borrow text", "take a `String` or a `&'static str`"))
            }
            inner => data(quote!(::starpu::Variable<#inner>), inner, reference.mutability.is_some(), 1),
        },
        (syn::Type::ImplTrait(_), _) => {
            Err(Error::at(ty, "a codelet cannot take `impl Trait`", "name the type, as in `fn f<T: Trait>(x: T)`"))
        }
        _ => Ok(None),
    }
}

pub fn parse(signature: &syn::Signature, options: &Options) -> Result<Vec<Param>> {
    let param = |(k, param): (usize, &syn::PatType)| {
        let name = if let syn::Pat::Ident(pattern) = &*param.pat {
            pattern.ident.clone()
        } else {
            format_ident!("argument{}", k + 1, span = Span::mixed_site())
        };
        Ok(Param { name, ty: (*param.ty).clone(), data: data(&param.ty)? })
    };
    let params = typed_params(signature)?.into_iter().enumerate().map(param).collect::<Result<Vec<_>>>()?;
    for (name, writes) in
        options.modes.iter().map(|(name, _)| (name, true)).chain(options.on_host.iter().map(|name| (name, false)))
    {
        match params.iter().find(|param| param.name.unraw() == name.unraw()).map(|param| &param.data) {
            None => {
                return Err(Error::at(
                    name,
                    format_args!("the codelet has no parameter `{name}`"),
                    "check the spelling",
                ));
            }
            Some(Some(data)) if data.writable || !writes => {}
            Some(_) if writes => {
                return Err(Error::at(
                    name,
                    format_args!("`{name}` is not written"),
                    "this option is for `&mut` and `MatrixMut` parameters",
                ));
            }
            Some(_) => {
                return Err(Error::at(
                    name,
                    format_args!("`{name}` is passed by value"),
                    "`on_host` is for slices, references and views",
                ));
            }
        }
    }
    Ok(params)
}

/// The by-value arguments, nested as `Pack`s: as a type, and as an expression or a pattern.
pub fn pack(params: &[Param]) -> (TokenStream, TokenStream) {
    params.iter().rev().filter(|param| param.data.is_none()).fold(
        (quote!(()), quote!(())),
        |(types, names), Param { name, ty, .. }| {
            (
                quote!(::starpu::__private::Pack<#ty, #types>),
                quote!(::starpu::__private::Pack(::starpu::__private::Slot(#name), #names)),
            )
        },
    )
}

/// The runtime's description of the data parameters.
pub fn describe(params: &[Param], options: &Options) -> TokenStream {
    let mut described = TokenStream::new();
    for (name, Data { element, writable, views, .. }) in
        params.iter().filter_map(|param| Some((param.name.unraw().to_string(), param.data.as_ref()?)))
    {
        let mode = match options.mode(&name) {
            None if *writable => quote!(ReadWrite),
            None => quote!(Read),
            Some(Mode::Write) => quote!(Write),
            Some(Mode::Scratch) => quote!(Scratch),
            Some(Mode::Commute) => quote!(Commute),
            Some(Mode::Reduce(word, _)) => {
                let op = format_ident!("{}{}", word[..1].to_uppercase(), word[1..]);
                quote!(Reduce(const { &::starpu::__private::Reducer::new::<#element, ::starpu::__private::#op>() }))
            }
        };
        let on_host = options.on_host.iter().any(|streamed| streamed.unraw() == name);
        let param = quote!(::starpu::__private::Param { name: #name, mode: ::starpu::__private::Mode::#mode, on_host: #on_host },);
        (0..*views).for_each(|_| param.to_tokens(&mut described));
    }
    quote!(const { &[#described] })
}
