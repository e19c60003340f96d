//! The witness: a copy of a function that never runs, in which rustc checks each type that inference chose.
//!
//! Every type in a body follows from those of its parameters, literals, constants, casts and calls, so those are
//! what it observes. See `starpu_core::lang::witness` for the other half.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};

use super::hir::{Family, Ty};

enum Observation {
    /// The description of a type.
    Type(String),
    Parallel,
}

#[derive(Default)]
pub struct Witness {
    /// By the address of an expression in the tree that was read.
    observations: HashMap<*const syn::Expr, Observation>,
    /// Paths that were taken for float constants of `std`.
    pub std_constants: Vec<syn::Path>,
    /// Names in `match` arms that were taken for bindings, and not for constants.
    pub bindings: Vec<syn::Ident>,
}

/// The type as `starpu_core::lang::witness::Ty::Is` describes it, if it does.
pub fn describe(ty: &Ty, generics: &[String]) -> Option<String> {
    Some(match ty {
        Ty::Prim(prim) => format!("::core::primitive::{}", prim.name()),
        Ty::Param(k) => generics[*k].clone(),
        Ty::Array(item, length) => format!("[{}; {length}]", describe(item, generics)?),
        Ty::Named(key) => format!("::starpu::__private::Named<{key}>"),
        Ty::Of(family, item) => {
            let item = describe(item, generics)?;
            match family {
                Family::Ref => item,
                Family::Slice => format!("[{item}]"),
                Family::Complex => format!("::starpu::Complex<{item}>"),
                Family::Matrix => format!("::starpu::__private::Dense<{item}>"),
                Family::Csr => format!("::starpu::__private::Sparse<{item}>"),
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// An expression that compiles only if `description` fits `value`.
fn saw(value: &impl quote::ToTokens, description: &str) -> TokenStream {
    let description: TokenStream = description.parse().expect("a type");
    quote_spanned!(value.span()=> ::starpu::__private::saw::<#description, _>(#value))
}

impl Witness {
    pub(super) fn observe(&mut self, source: *const syn::Expr, ty: &Ty, generics: &[String]) {
        // A reference to an array may have been taken for one to a slice.
        if !ty.is(Family::Ref)
            && let Some(description) = describe(ty, generics)
        {
            self.observations.insert(source, Observation::Type(description));
        }
    }

    pub(super) fn observe_parallel(&mut self, source: &syn::Expr) {
        self.observations.insert(source, Observation::Parallel);
    }

    /// Rewrites the very tree that was read, which must not have moved since. Returns more checks, to put beside it.
    pub fn rewrite(mut self, item: &mut syn::Item) -> TokenStream {
        self.visit_item_mut(item);
        let constants = self.std_constants.iter().map(|path| {
            let (single, double) = super::names::float_constant(&super::items::last_name(path)).expect("found before");
            let [single, double] = [f64::from(single), double].map(f64::to_bits);
            let message = "this was taken for the constant of `std`: rename it, and add `#[device]`";
            quote_spanned!(path.span()=> const _: () = ::core::assert!(::core::matches!((#path as ::core::primitive::f64).to_bits(), #single | #double), #message);)
        });
        // With a constant of that name in scope, this pattern would be refutable, and so an error.
        let bindings = &self.bindings;
        quote!(#(#constants)* fn __bindings() { #(let #bindings = ();)* })
    }
}

impl VisitMut for Witness {
    fn visit_expr_mut(&mut self, expr: &mut syn::Expr) {
        let observation = self.observations.remove(&std::ptr::from_ref(expr));
        visit_mut::visit_expr_mut(self, expr);
        match observation {
            Some(Observation::Type(description)) => *expr = syn::Expr::Verbatim(saw(expr, &description)),
            Some(Observation::Parallel) => {
                *expr = syn::Expr::Verbatim(quote_spanned!(expr.span()=> ::starpu::__private::is_parallel(#expr)))
            }
            None => {}
        }
    }

    fn visit_attribute_mut(&mut self, attribute: &mut syn::Attribute) {
        // The copy raises no lints, so it could not meet an expectation of one.
        if let syn::Meta::List(list) = &mut attribute.meta
            && list.path.is_ident("expect")
        {
            list.path = syn::parse_quote!(allow);
        }
    }
}
