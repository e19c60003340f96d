//! `#[device]`

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::link::{self, Linked};
use super::witness::{type_check, witness};
use super::{quiet, report};
use crate::error::{Error, Result};
use crate::front::hir::{Item, Key, Library, Ty};
use crate::front::items::{Arena, Context, enum_repr};
use crate::front::names::{Survey, float_constant, spelling};
use crate::front::witness::describe;
use crate::ir::Layout;
use crate::limits::check_nesting;

fn heading(item: &syn::Item) -> Option<(&syn::Ident, &syn::Visibility)> {
    match item {
        syn::Item::Fn(item) => Some((&item.sig.ident, &item.vis)),
        syn::Item::Const(syn::ItemConst { ident, vis, .. })
        | syn::Item::Struct(syn::ItemStruct { ident, vis, .. })
        | syn::Item::Enum(syn::ItemEnum { ident, vis, .. }) => Some((ident, vis)),
        _ => None,
    }
}

/// Expands `#[device]`.
pub fn device(arguments: &TokenStream, tokens: &TokenStream) -> TokenStream {
    let parsed = check_nesting(tokens.clone()).and_then(|()| Ok(syn::parse2::<syn::Item>(tokens.clone())?));
    let item = match parsed {
        Ok(item) => item,
        Err(error) => return [tokens.clone(), report(error)].into_iter().collect(),
    };
    let start = || {
        if !arguments.is_empty() {
            return Err(Error::at(arguments, "`#[device]` has no options", "remove them"));
        }
        let (repr, mut survey) = (repr(&item)?, Survey::of(&item));
        survey.refuse_cfg()?;
        // With no block round it, a chain cannot try a name that may have no macro.
        survey.paths.retain(|path| float_constant(&spelling(path, usize::MAX)).is_none());
        if survey.paths.is_empty() || heading(&item).is_none() {
            return Ok((repr, finish(tokens, &Linked::default())));
        }
        let [probe, chain] = [("probe", true), ("device", false)]
            .map(|(step, lenient)| link::chain(step, &survey.paths, arguments, tokens, lenient));
        Ok((repr, [probe?, chain?].into_iter().collect()))
    };
    let (repr, rest) = start().unwrap_or_else(|error| (None, broken(&item, report(error))));
    quote!(#repr #tokens #rest)
}

fn broken(item: &syn::Item, error: TokenStream) -> TokenStream {
    let published = heading(item).map(|(name, visibility)| link::publish(name, visibility, None));
    quote!(#error #published)
}

/// The attribute that fixes a type's layout, unless it has one.
fn repr(item: &syn::Item) -> Result<Option<TokenStream>> {
    let (attributes, wanted, help) = match item {
        syn::Item::Struct(item) => (&item.attrs, quote!(#[repr(C)]), "use `#[repr(C)]`, or none"),
        syn::Item::Enum(item) => (&item.attrs, quote!(#[repr(i32)]), "use an integer type, or none"),
        _ => return Ok(None),
    };
    let mut reprs = attributes.iter().filter(|attribute| attribute.path().is_ident("repr")).peekable();
    let wanted = reprs.peek().is_none().then_some(wanted);
    let is_known = |repr: &&syn::Attribute| match item {
        syn::Item::Enum(_) => enum_repr(std::slice::from_ref(repr)).is_some(),
        _ => repr.parse_args::<syn::Ident>().is_ok_and(|word| word == "C" || word == "transparent"),
    };
    reprs
        .find(|repr| !is_known(repr))
        .map_or(Ok(wanted), |repr| Err(Error::at(repr, "a `#[device]` type cannot have this layout", help)))
}

pub fn finish(tokens: &TokenStream, linked: &Linked) -> TokenStream {
    let item: syn::Item = syn::parse2(tokens.clone()).expect("it was parsed before");
    match read(&item, linked) {
        Ok((witness, definition)) => {
            let (name, visibility) = heading(&item).expect("or reading it failed");
            [witness, link::publish(name, visibility, Some(definition))].into_iter().collect()
        }
        Err(error) => broken(&item, if linked.is_broken { TokenStream::new() } else { report(error) }),
    }
}

pub fn definition(item: &syn::Item, linked: &Linked) -> Result<(Key, Library)> {
    Ok(read(item, linked)?.1)
}

/// An item's witness, and its definition.
fn read(original: &syn::Item, linked: &Linked) -> Result<(TokenStream, (Key, Library))> {
    let (item, arena) = (Box::new(original.clone()), Arena::new());
    let mut cx = Context::new(&arena);
    if let Some((name, _)) = heading(original) {
        linked.install(&mut cx, name, &original.to_token_stream());
    }
    let read = Rc::new(cx.item(&item)?);
    let Context { mut library, key, witness: observed, .. } = cx;
    library.insert(key, Rc::clone(&read));
    let layout = check(original, key, &library)?;
    let witness = match &*read {
        Item::Function(function) | Item::Const(function) => {
            witness(item, observed, Some(&function.signature), linked, &library)
        }
        _ => layout,
    };
    Ok((witness, (key, library)))
}

/// Checks a body here, where its errors have a place to point at. For a type, gives the code that asserts its layout.
fn check(source: &syn::Item, key: Key, library: &Library) -> Result<TokenStream> {
    let (name, quiet) = (heading(source).map(|heading| heading.0), quiet());
    let (assertions, plain_fields) = match (&*library[&key], source) {
        (Item::Function(function) | Item::Const(function), _) => {
            return crate::lower::check_alone(library, function).map(|()| TokenStream::new());
        }
        (Item::Struct { fields, .. }, syn::Item::Struct(source)) => {
            let (tables, Layout::Struct(id)) = crate::lower::layout(library, &Ty::Named(key))? else {
                unreachable!("a struct has a struct's layout")
            };
            let (size, offsets) =
                (tables.structs[id].size as usize, tables.structs[id].fields.iter().map(|field| field.2 as usize));
            let members = source.fields.members();
            let types = source
                .fields
                .iter()
                .zip(fields)
                .filter_map(|(written, field)| Some(type_check(&written.ty, &describe(&field.1, &[])?)));
            let assertions = quote!(#(#types)* ::core::assert!(::core::mem::size_of::<#name>() == #size #(&& ::core::mem::offset_of!(#name, #members) == #offsets)*););
            (assertions, Some(source.fields.iter().map(|field| field.ty.to_token_stream()).collect::<Vec<_>>()))
        }
        (Item::Enum { repr, variants, .. }, syn::Item::Enum(source)) => {
            let (size, names, values) = (
                repr.bytes() as usize,
                source.variants.iter().map(|variant| &variant.ident),
                variants.iter().map(|variant| variant.1),
            );
            (
                quote!(::core::assert!(::core::mem::size_of::<#name>() == #size #(&& #name::#names as ::core::primitive::i128 == #values)*);),
                None,
            )
        }
        _ => unreachable!("an item is read as what it is"),
    };
    // The bounds name a lifetime so that ones which do not hold leave the impl out, and are no error.
    let plain = plain_fields.map(|fields| quote!(unsafe impl ::starpu::Plain for #name where for<'any> #name: ::core::marker::Copy, #(for<'any> #fields: ::starpu::Plain),* {}));
    Ok(quote! {
        #quiet const _: () = {
            #assertions
            #plain
            unsafe impl ::starpu::__private::Ty for #name {
                type Is = ::starpu::__private::Named<#key>;
            }
        };
    })
}
