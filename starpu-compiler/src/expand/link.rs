//! The chain of macro calls that brings an item the definitions that it uses.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use serde::{Deserialize, Serialize};

use super::{Toolkit, codelet, device, quiet};
use crate::error::{Error, Result};
use crate::front::hir::{Item, Key, Library};
use crate::front::items::{Context, hash};
use crate::front::names::spelling;
use crate::limits::DEPENDENCIES;

/// What the macro of an item adds to the chain, as JSON: the item, and all that it uses.
#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub key: Key,
    pub library: Library,
    /// A second name for a function, beside the first, by which one that shadows it is found out.
    pub alias: String,
}

/// What stands in for a definition whose own errors have been reported.
const BROKEN: &str = "broken";

/// The definitions that the chain brought.
#[derive(Default)]
pub struct Linked {
    pub found: Vec<(syn::Path, Definition)>,
    /// Whether any was broken, so that errors here would only repeat its own.
    pub is_broken: bool,
    /// The item's file, where there is no rustc to name it.
    pub file: Option<String>,
}

impl Linked {
    /// Tells a context what each path means, and gives it a key for the item that it is about to read.
    pub fn install(&self, cx: &mut Context<'_>, name: &syn::Ident, item: &TokenStream) {
        let outer: HashMap<_, _> =
            self.found.iter().map(|(path, definition)| (spelling(path, usize::MAX), definition.key)).collect();
        cx.library = self
            .found
            .iter()
            .flat_map(|(_, definition)| &definition.library)
            .map(|(key, item)| (*key, Rc::clone(item)))
            .collect();
        let (start, keys) =
            (name.span().start(), self.found.iter().map(|(_, definition)| definition.key).collect::<Vec<_>>());
        (cx.outer, cx.file) = (outer, self.file.clone().unwrap_or_else(|| name.span().file()));
        cx.key = hash((&cx.file, start.line, start.column, item.to_string(), keys));
    }
}

/// Calls the macro of each path, and then `link` with `step`, the attribute's arguments and the item.
///
/// If `lenient`, a path with no macro adds an empty definition. That takes a block round the result, so it cannot
/// define names.
pub fn chain(
    step: &str,
    paths: &[syn::Path],
    arguments: &TokenStream,
    item: &TokenStream,
    lenient: bool,
) -> Result<TokenStream> {
    if let Some(excess) = paths.get(DEPENDENCIES) {
        return Err(Error::at(
            excess,
            format_args!("an item can name at most {DEPENDENCIES} others"),
            "split it into `#[device]` functions",
        ));
    }
    let (step, quiet, aliases) = (
        format_ident!("{step}"),
        quiet(),
        (0..paths.len()).map(|k| format_ident!("__starpu_link{k}")).collect::<Vec<_>>(),
    );
    let macros: Vec<_> = if lenient {
        aliases.iter().map(|alias| quote!(#alias)).collect()
    } else {
        paths.iter().map(|path| quote!(#path)).collect()
    };
    let (first, rest) = macros.split_first().expect("there is something to link");
    let call = quote!(#first! { [#((#rest))* (::starpu::__link)] #step (#(#paths,)*) (#arguments) (#item) });
    if !lenient {
        return Ok(call);
    }
    // An import of a name that is no macro leaves the outer macro of that alias in view. The call has a block to
    // itself, or rustc would wait to see whether it defines those names.
    Ok(
        quote!(#quiet const _: () = { #(use ::starpu::__private::absent as #aliases;)* { #(use #paths as #aliases;)* { #call } } };),
    )
}

/// Defines the macro that hands `definition` on. `None` marks the item as broken.
pub fn publish(name: &syn::Ident, visibility: &syn::Visibility, definition: Option<(Key, Library)>) -> TokenStream {
    // Exported macros share one namespace, and a user's macro can stamp out the same item twice.
    static PUBLISHED: AtomicU64 = AtomicU64::new(0);
    let unique = hash((name.span().file(), name.to_string(), PUBLISHED.fetch_add(1, Ordering::Relaxed)));
    let (own, alias) = (format_ident!("__starpu_{unique:016x}"), format_ident!("__starpu_item_{unique:016x}"));
    let is_function = definition
        .as_ref()
        .is_some_and(|(key, library)| matches!(*library[key], Item::Function(_) | Item::Codelet { .. }));
    let json = definition.map_or(BROKEN.to_owned(), |(key, library)| {
        serde_json::to_string(&Definition { key, library, alias: alias.to_string() }).expect("the tree is plain data")
    });
    let (export, quiet) = (matches!(visibility, syn::Visibility::Public(_)).then(|| quote!(#[macro_export])), quiet());
    let mut imported = name.clone();
    imported.set_span(Span::call_site());
    let second_name = is_function.then(|| quote!(#[doc(hidden)] #quiet #visibility use #imported as #alias;));
    quote! {
        #[doc(hidden)] #quiet #export
        macro_rules! #own {
            ([($($next:tt)*) $($later:tt)*] $($state:tt)*) => { $($next)*! { [$($later)*] $($state)* #json } };
        }
        #[doc(hidden)] #quiet #visibility use #own as #imported;
        #second_name
    }
}

/// The last step of a chain.
pub fn link(input: TokenStream, toolkit: Toolkit<'_>) -> TokenStream {
    let parse = |input: syn::parse::ParseStream<'_>| {
        let group = || input.parse::<proc_macro2::Group>().map(|group| group.stream());
        let (_, step) = (input.parse::<TokenTree>()?, input.parse::<syn::Ident>()?);
        let paths = syn::parse::Parser::parse2(
            syn::punctuated::Punctuated::<syn::Path, syn::Token![,]>::parse_terminated,
            group()?,
        )?;
        let (arguments, item, mut linked, mut absent) = (group()?, group()?, Linked::default(), None);
        for path in paths {
            match &*input.parse::<syn::LitStr>()?.value() {
                "" => _ = absent.get_or_insert(path),
                BROKEN => linked.is_broken = true,
                json => linked.found.push((path, definition(json).map_err(|error| input.error(error))?)),
            }
        }
        Ok(match &*step.to_string() {
            "codelet" => codelet::finish(&arguments, &item, &linked, toolkit),
            "device" => device::finish(&item, &linked),
            _ => absent.map(|path| super::report(crate::front::paths::not_device(&path))).unwrap_or_default(),
        })
    };
    syn::parse::Parser::parse2(parse, input).unwrap_or_else(syn::Error::into_compile_error)
}

fn definition(json: &str) -> serde_json::Result<Definition> {
    // The depth was limited when the item was read.
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.disable_recursion_limit();
    Definition::deserialize(&mut reader)
}
