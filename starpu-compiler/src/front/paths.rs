//! Paths in expressions: locals, items, and the constants of `std`.

use std::rc::Rc;

use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::hir::*;
use super::infer::{Class, Infer};
use super::items::last_name;
use super::names;
use crate::error::{Error, Result};
use crate::prim::Prim;

const FLOAT_CONSTANTS: [&str; 7] = ["MAX", "MIN", "EPSILON", "INFINITY", "NEG_INFINITY", "NAN", "MIN_POSITIVE"];

/// The error for a path that is not a `#[device]` item.
pub fn not_device(path: &syn::Path) -> Error {
    let name = names::spelling(path, usize::MAX);
    let help = match &*name {
        "swap" | "replace" => {
            format!("add `#[device]` to its definition; for the one in `std`, write `std::mem::{name}`")
        }
        "min" | "max" => format!("add `#[device]` to its definition; for the one in `std`, write `a.{name}(b)`"),
        _ => "add `#[device]` to its definition; if this is a recursive call, use a loop".to_owned(),
    };
    Error::at(path, format_args!("`{name}` cannot be used in a codelet"), help)
}

impl<'s> Infer<'_, 's> {
    pub(super) fn local(&self, path: &syn::Path) -> Option<LocalId> {
        let name = path.get_ident()?.unraw().to_string();
        self.scope.iter().rev().find(|bound| bound.0 == name).map(|bound| bound.1)
    }

    /// The item from outside that the first `count` segments of a path name.
    pub(super) fn outer_item(&self, path: &syn::Path, count: usize) -> Result<(Key, &Item)> {
        let spelt = names::spelling(path, count);
        let path = names::prefix(path, count);
        match self.cx.outer.get(&spelt) {
            Some(key) => Ok((*key, &self.cx.library[key])),
            None if names::is_std(&path) || names::is_foreign_type(&spelt) => Err(Error::at(
                &path,
                format_args!("`{spelt}` is not part of the codelet language"),
                "write it out with loops and numbers",
            )),
            None => Err(not_device(&path)),
        }
    }

    /// The `fn`, `const` or tuple struct that a path names.
    pub(super) fn item(&mut self, path: &syn::Path) -> Result<(Key, Rc<Item>)> {
        let name = path.get_ident().map(|name| name.unraw().to_string());
        let key = match self.cx.inner.iter().rposition(|inner| Some(&inner.name) == name.as_ref()) {
            Some(at) => self.read_inner(at, path)?,
            None => self.outer_item(path, path.segments.len())?.0,
        };
        Ok((key, Rc::clone(&self.cx.library[&key])))
    }

    /// Reads an inner item, in the scope of its definition, unless that has been done.
    pub(super) fn read_inner(&mut self, at: usize, used: &impl quote::ToTokens) -> Result<Key> {
        let inner = self.cx.inner[at].clone();
        if self.cx.reading.contains(&inner.key) {
            return Err(Error::at(
                used,
                format_args!("`{}` uses itself, and a codelet cannot recurse", inner.name),
                "use a loop",
            ));
        } else if !self.cx.library.contains_key(&inner.key) {
            let hidden = self.cx.inner.split_off(inner.visible);
            self.cx.reading.push(inner.key);
            let item = if self.cx.reading.len() > 16 {
                Err(Error::at(used, "inner items use each other more than 16 deep", "define each before its use"))
            } else {
                self.cx.item(inner.item)
            };
            self.cx.reading.pop();
            self.cx.inner.extend(hidden);
            self.cx.library.insert(inner.key, Rc::new(item?));
        }
        Ok(inner.key)
    }

    pub(super) fn path(&mut self, path: &'s syn::Path) -> Result<Expr> {
        let (name, count) = (last_name(path), path.segments.len());
        let span = path.segments[count - 1].ident.span();
        if let Some(local) = self.local(path) {
            return Ok(self.node(Kind::Local(local), Ty::Var(self.locals[local].ty), span));
        } else if names::is_associated(path) {
            let owner = self.named_type(path, count - 1)?;
            return self.associated_constant(path, owner);
        }
        let is_own = self.cx.outer.contains_key(&names::spelling(path, count))
            || self.cx.inner.iter().any(|inner| inner.name == name);
        if !is_own && names::float_constant(&name).is_some() && (count == 1 || names::is_std(path)) {
            let prim = path.segments.iter().find_map(|segment| Prim::named(&segment.ident.to_string()));
            let ty = prim.map_or_else(|| self.fresh(Class::Float), Ty::Prim);
            self.cx.witness.std_constants.push(path.clone());
            return Ok(self.node(Kind::Builtin(name), ty, span));
        }
        if !is_own && names::is_variable(path) {
            return Err(Error::rustcs(
                span,
                format_args!("`{name}` is not a variable here, and a constant's name is in capitals"),
            ));
        }
        let (key, item) = self.item(path)?;
        match &*item {
            Item::Const(constant) => Ok(self.node(Kind::Const(key), constant.signature.result.clone(), span)),
            _ => Err(Error::at(path, format_args!("`{name}` can only be called here"), "wrap the call in a closure")),
        }
    }

    fn associated_constant(&mut self, path: &syn::Path, owner: Ty) -> Result<Expr> {
        let (name, span) = (last_name(path), path.span());
        if let Ty::Named(key) = owner
            && let Item::Enum { variants, .. } = &*self.cx.library[&key]
            && let Some(&(_, value)) = variants.iter().find(|variant| variant.0 == name)
        {
            return Ok(self.node(Kind::Int(value), owner, span));
        }
        let known = match (&owner, &*name) {
            (Ty::Prim(prim), "BITS") if prim.is_int() => {
                return Ok(self.node(Kind::Int(prim.bits().into()), Ty::Prim(Prim::U32), span));
            }
            (Ty::Prim(prim), "MAX" | "MIN") if prim.is_int() => true,
            (Ty::Of(Family::Complex, _), "I") => true,
            (Ty::Param(_) | Ty::Of(Family::Complex, _) | Ty::Prim(Prim::F32 | Prim::F64), "ZERO" | "ONE") => true,
            _ => self.class(&owner) == Some(Class::Float) && FLOAT_CONSTANTS.contains(&&*name),
        };
        if !known {
            let problem = format!("`{}::{name}` is not part of the codelet language", self.show(&owner));
            return Err(Error::at(path, problem, "use a `#[device]` constant, or call a `#[device]` function"));
        }
        Ok(self.node(Kind::Builtin(name), owner, span))
    }
}
