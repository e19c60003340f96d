//! Compiles the codelets of one file outside a build. With no rustc to resolve names, items are found by their own.

use std::collections::HashMap;

use proc_macro2::TokenStream;
use quote::ToTokens;

use super::link::{Definition, Linked};
use super::{codelet, device};
use crate::error::{Error, Result};
use crate::front::hir::{Key, Library};
use crate::front::items::last_name;
use crate::front::names::{Survey, float_constant, spelling};
use crate::limits::{INLINED_DEPTH, check_nesting};

/// The generated code of one codelet, for one choice of its types.
pub struct Emitted {
    /// The codelet's name, and its type if it is generic.
    pub name: String,
    /// Rust, CUDA C, OpenCL C, and OpenCL C for FPGAs. Empty for a target that it is not built for.
    pub sources: [String; 4],
    /// Whether the compiler may fuse and reorder.
    pub fast_math: bool,
}

/// An item with `#[device]`, or with `#[codelet]` and these arguments.
type Marked = (syn::Item, Option<TokenStream>);

#[derive(Default)]
struct File {
    path: String,
    items: Vec<(String, Marked)>,
    defined: HashMap<String, (Key, Library)>,
}

/// Compiles each codelet in the text of the file at `path`. With a `name`, only that one.
///
/// # Errors
/// The first compile error, after its line and column.
pub fn emit(text: &str, path: &str, name: Option<&str>) -> std::result::Result<Vec<Emitted>, String> {
    let compile = || {
        let tokens: TokenStream = text.trim_start_matches('\u{feff}').parse().map_err(syn::Error::from)?;
        check_nesting(tokens.clone())?;
        let (mut file, mut emitted) = (File { path: path.to_owned(), ..File::default() }, Vec::new());
        file.collect(syn::parse2::<syn::File>(tokens)?.items);
        for (own, (item, arguments)) in file.items.clone() {
            if let Some(arguments) = arguments.filter(|_| name.is_none_or(|name| name == own)) {
                emitted.extend(codelet::emit(&arguments, &item.to_token_stream(), || file.link(&item, 0))?);
            }
        }
        Result::Ok(emitted)
    };
    compile().map_err(|Error { messages, .. }| {
        format!("{}:{}: {messages}", messages.span().start().line, messages.span().start().column + 1)
    })
}

impl File {
    fn collect(&mut self, items: Vec<syn::Item>) {
        for mut item in items {
            let (attributes, name) = match &mut item {
                syn::Item::Mod(syn::ItemMod { content: Some((_, inner)), .. }) => {
                    self.collect(std::mem::take(inner));
                    continue;
                }
                syn::Item::Fn(syn::ItemFn { attrs, sig: syn::Signature { ident, .. }, .. })
                | syn::Item::Const(syn::ItemConst { attrs, ident, .. })
                | syn::Item::Struct(syn::ItemStruct { attrs, ident, .. })
                | syn::Item::Enum(syn::ItemEnum { attrs, ident, .. }) => (attrs, ident.to_string()),
                _ => continue,
            };
            let ours = |attribute: &mut syn::Attribute| matches!(&*last_name(attribute.path()), "codelet" | "device");
            let Some(attribute) = attributes.extract_if(.., ours).next() else { continue };
            let arguments = attribute.meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default();
            self.items.push((name, (item, (last_name(attribute.path()) == "codelet").then_some(arguments))));
        }
    }

    fn link(&mut self, item: &syn::Item, depth: usize) -> Result<Linked> {
        let mut linked = Linked { file: Some(self.path.clone()), ..Linked::default() };
        for path in
            Survey::of(item).paths.into_iter().filter(|path| float_constant(&spelling(path, usize::MAX)).is_none())
        {
            let name = last_name(&path);
            if !self.defined.contains_key(&name) {
                let [(_, (used, arguments))] =
                    &self.items.iter().filter(|item| item.0 == name).cloned().collect::<Vec<_>>()[..]
                else {
                    let help =
                        "for a codelet that uses other files, print `name::codelet().source(target)` from the program";
                    return Err(Error::at(
                        &path,
                        format_args!("this file does not have exactly one `#[device]` item `{name}`"),
                        help,
                    ));
                };
                let definition = match arguments {
                    _ if depth > INLINED_DEPTH / 4 => {
                        return Err(Error::at(&path, "these items use each other too deeply", "remove the recursion"));
                    }
                    Some(arguments) => codelet::definition(arguments, &used.to_token_stream())?,
                    None => device::definition(used, &self.link(used, depth + 1)?)?,
                };
                self.defined.insert(name.clone(), definition);
            }
            let (key, library) = &self.defined[&name];
            linked.found.push((path, Definition { key: *key, library: library.clone(), alias: name }));
        }
        Ok(linked)
    }
}
