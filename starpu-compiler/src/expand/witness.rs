//! The code that has rustc confirm what the compiler assumed of an item's types and names.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::link::{Definition, Linked};
use super::quiet;
use crate::front::hir::{Function, Item, Library, Signature, Ty};
use crate::front::witness::{Witness, describe};
use crate::lower::constant_leaves;

/// A check that the type written as `ty` is what `description` says.
pub fn type_check(ty: &syn::Type, description: &str) -> TokenStream {
    let description: TokenStream = description.parse().expect("a type");
    quote_spanned!(ty.span()=> let _ = ::starpu::__private::saw::<#description, #ty>;)
}

/// Consumes the tree that was read, which `witness` knows by its addresses.
pub fn witness(
    mut item: Box<syn::Item>,
    witness: Witness,
    signature: Option<&Signature>,
    linked: &Linked,
    library: &Library,
) -> TokenStream {
    let checks = witness.rewrite(&mut item);
    match &mut *item {
        syn::Item::Fn(function) => {
            function.vis = syn::Visibility::Inherited;
            function.attrs.retain(|attribute| attribute.path().is_ident("allow"));
            let generics: Vec<_> = function.sig.generics.type_params().map(|param| param.ident.to_string()).collect();
            let written = function
                .sig
                .inputs
                .iter()
                .filter_map(|param| if let syn::FnArg::Typed(param) = param { Some(&*param.ty) } else { None });
            let params = written.zip(signature.iter().flat_map(|signature| &signature.params));
            let params: TokenStream =
                params.filter_map(|(written, ty)| Some(type_check(written, &describe(ty, &generics)?))).collect();
            function.block.stmts.insert(0, syn::Stmt::Expr(syn::Expr::Verbatim(params), None));
        }
        syn::Item::Const(constant) => (constant.attrs, constant.vis) = (Vec::new(), syn::Visibility::Inherited),
        _ => {}
    }
    let (quiet, names) = (quiet(), linked.found.iter().map(|(path, definition)| name_check(path, definition, library)));
    quote!(#quiet const _: () = { { #item #checks } #(#names)* };)
}

/// A plain item can shadow a `#[device]` one that a glob imports, and leave its macro in view.
fn name_check(path: &syn::Path, definition: &Definition, library: &Library) -> TokenStream {
    match &*library[&definition.key] {
        Item::Function(Function { signature, .. }) | Item::Codelet { signature, .. } => {
            let (alias, generics) = (
                format_ident!("{}", definition.alias),
                signature.generics.iter().map(|_| quote!(::core::primitive::f32)),
            );
            let generics = quote!(::<#(#generics),*>);
            let used = quote_spanned!(path.span()=> used);
            // If the same glob brought the alias, that hides the one made here.
            let compare = quote_spanned!(path.span()=> ::starpu::__private::same_function(#alias #generics, #used));
            quote!(let _ = || { let #used = #path #generics; use #path as #alias; { use self::*; #compare } };)
        }
        Item::Const(constant) if !matches!(constant.signature.result, Ty::Of(..)) => {
            let leaves = constant_leaves(library, constant).unwrap_or_default();
            let same =
                leaves.iter().take(64).filter(|(_, leaf)| leaf.as_float().is_none_or(|value| !value.is_nan())).map(
                    |(indices, leaf)| {
                        let indices: TokenStream = indices.parse().expect("indices");
                        match (leaf.as_float(), leaf.as_int()) {
                            (Some(value), _) => {
                                let bits = value.to_bits();
                                quote!((#path #indices as ::core::primitive::f64).to_bits() == #bits)
                            }
                            (_, value) => quote!(#path #indices as ::core::primitive::i128 == #value),
                        }
                    },
                );
            let message = "this constant shadows a `#[device]` constant of the same name: add `#[device]` to it too, or rename it";
            quote_spanned!(path.span()=> ::core::assert!(true #(&& #same)*, #message);)
        }
        _ => TokenStream::new(),
    }
}
