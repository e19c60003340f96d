//! Items: functions, constants, structs and enums.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::hir::*;
use super::infer::{Infer, Label};
use super::witness::Witness;
use crate::error::{Error, Result};
use crate::prim::Prim;

pub fn hash(value: impl Hash) -> Key {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub type Arena = typed_arena::Arena<syn::Expr>;

/// All that the front end knows while it reads one item.
pub struct Context<'s> {
    pub library: Library,
    /// What each path from outside the item stands for. A path that is not `#[device]` is absent.
    pub outer: HashMap<String, Key>,
    /// The key of the item being read, from which its inner items get theirs.
    pub key: Key,
    pub file: String,
    pub witness: Witness,
    /// Keeps the parsed arguments of macros, so that they live as long as the rest of the tree.
    pub(super) arena: &'s Arena,
    /// The `fn` and `const` items of the enclosing blocks.
    pub(super) inner: Vec<Inner<'s>>,
    pub(super) inner_items: usize,
    /// The inner items being read, to catch one that uses itself.
    pub(super) reading: Vec<Key>,
}

#[derive(Clone)]
pub(super) struct Inner<'s> {
    pub name: String,
    pub item: &'s syn::Item,
    /// How many entries of `inner` it can see.
    pub visible: usize,
    pub key: Key,
}

/// The bound of each type parameter.
pub fn generics(generics: &syn::Generics) -> Result<Vec<(String, Bound)>> {
    if let Some(param) = generics.const_params().next() {
        return Err(Error::at(param, "const generics are not part of the codelet language", "use a `const` item"));
    }
    let bound_of = |param: &syn::TypeParam| {
        let clauses =
            generics.where_clause.iter().flat_map(|clause| &clause.predicates).filter_map(
                |predicate| match predicate {
                    syn::WherePredicate::Type(syn::PredicateType {
                        bounded_ty: syn::Type::Path(ty), bounds, ..
                    }) if ty.path.is_ident(&param.ident) => Some(bounds),
                    _ => None,
                },
            );
        let names: Vec<String> = (param.bounds.iter().chain(clauses.flatten()))
            .filter_map(
                |bound| if let syn::TypeParamBound::Trait(bound) = bound { Some(last_name(&bound.path)) } else { None },
            )
            .collect();
        let bound = [("Real", Bound::Real), ("Scalar", Bound::Scalar)]
            .into_iter()
            .find(|(name, _)| names.iter().any(|n| n == name));
        let unbounded = || {
            Error::at(
                param,
                "a type parameter must be `Real` or `Scalar`",
                format_args!("write `{}: Real`", param.ident),
            )
        };
        Ok((param.ident.unraw().to_string(), bound.ok_or_else(unbounded)?.1))
    };
    generics.type_params().map(bound_of).collect()
}

pub fn last_name(path: &syn::Path) -> String {
    path.segments.last().map_or(String::new(), |segment| segment.ident.unraw().to_string())
}

pub fn typed_params(signature: &syn::Signature) -> Result<Vec<&syn::PatType>> {
    if signature.asyncness.is_some() || signature.abi.is_some() || matches!(signature.safety, syn::Safety::Unsafe(_)) {
        return Err(Error::at(&signature.ident, "this must be a plain `fn`", "remove `async`, `unsafe` or `extern`"));
    }
    let typed = signature.inputs.iter().map(|param| match param {
        syn::FnArg::Typed(param) => Ok(param),
        receiver => Err(Error::at(receiver, "a method cannot be a codelet or `#[device]`", "make it a free function")),
    });
    typed.collect()
}

impl<'s> Infer<'_, 's> {
    pub(super) fn signature(&mut self, signature: &'s syn::Signature) -> Result<Signature> {
        for (k, (name, bound)) in generics(&signature.generics)?.into_iter().enumerate() {
            self.type_names.insert(name, Ty::Param(k));
            self.bounds.push(bound);
        }
        let params = typed_params(signature)?.iter().map(|param| self.parse_type(&param.ty)).collect::<Result<_>>()?;
        let result = match &signature.output {
            syn::ReturnType::Default => Ty::UNIT,
            syn::ReturnType::Type(_, ty) => self.parse_type(ty)?,
        };
        Ok(Signature { name: signature.ident.unraw().to_string(), generics: self.bounds.clone(), params, result })
    }

    /// Reads the body of a function or closure, out of which `return` breaks.
    pub(super) fn returning(&mut self, result: &Ty, body: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let id = self.label_count;
        self.label_count += 1;
        let own = vec![Label { id, name: None, is_loop: false, is_parallel: false, value: Some(result.clone()) }];
        let outer = std::mem::replace(&mut self.labels, own);
        let body = body(self).and_then(|body| self.coerce(body, result));
        self.labels = outer;
        body.map(|body| {
            let loc = body.2;
            self.node(Kind::Labelled(id, body), result.clone(), loc)
        })
    }

    pub(super) fn function(mut self, item: &'s syn::ItemFn) -> Result<Function> {
        let signature = self.signature(&item.sig)?;
        let params = typed_params(&item.sig)?.into_iter().zip(&signature.params);
        let patterns = params.map(|(param, ty)| self.pattern(&param.pat, ty)).collect::<Result<_>>()?;
        let body = self.returning(&signature.result, |this| this.block(&item.block))?;
        Ok(self.finish(signature, patterns, body))
    }

    fn constant(mut self, name: String, result: Ty, value: &'s syn::Expr) -> Result<Function> {
        let body = self.returning(&result, |this| this.expr(value))?;
        Ok(self.finish(Signature { name, generics: Vec::new(), params: Vec::new(), result }, Vec::new(), body))
    }
}

impl<'s> Context<'s> {
    pub fn new(arena: &'s Arena) -> Self {
        let (library, outer, file, witness, inner, reading) = Default::default();
        Self { library, outer, key: 0, file, witness, arena, inner, inner_items: 0, reading }
    }

    pub fn function(&mut self, item: &'s syn::ItemFn) -> Result<Function> {
        Infer::new(self).function(item)
    }

    /// A codelet's signature as its callers need it. A type that is not built in stands for any.
    pub fn loose_signature(&mut self, signature: &'s syn::Signature) -> Signature {
        let mut infer = Infer::new(self);
        infer.loose = true;
        let generics = generics(&signature.generics).unwrap_or_default();
        infer.type_names.extend(generics.iter().enumerate().map(|(k, (name, _))| (name.clone(), Ty::Param(k))));
        let params = typed_params(signature).unwrap_or_default();
        let params = params.iter().map(|param| infer.parse_type(&param.ty).unwrap_or(Ty::Var(0))).collect();
        let generics = generics.into_iter().map(|(_, bound)| bound).collect();
        Signature { name: signature.ident.unraw().to_string(), generics, params, result: Ty::UNIT }
    }

    /// The value of an integer expression that must be constant.
    pub(super) fn evaluate(&mut self, value: &'s syn::Expr, prim: Prim) -> Result<i128> {
        let mut infer = Infer::new(self);
        infer.observing = false;
        let function = infer.constant(String::new(), Ty::Prim(prim), value)?;
        let unknown = || {
            Error::at(
                value,
                "the codelet compiler cannot work this out as a constant",
                "use literals, `const` items and operators",
            )
        };
        let leaves = crate::lower::constant_leaves(&self.library, &function)?;
        leaves.first().and_then(|(_, leaf)| leaf.as_int()).ok_or_else(unknown)
    }

    pub fn item(&mut self, item: &'s syn::Item) -> Result<Item> {
        let no_generics = |generics: &syn::Generics| match generics.params.is_empty() {
            true => Ok(()),
            false => {
                Err(Error::at(generics, "a `#[device]` type cannot be generic", "write one for each element type"))
            }
        };
        match item {
            syn::Item::Fn(item) => self.function(item).map(Item::Function),
            syn::Item::Const(item) => {
                let mut infer = Infer::new(self);
                let ty = infer.parse_type(&item.ty)?;
                infer.constant(item.ident.unraw().to_string(), ty, &item.expr).map(Item::Const)
            }
            syn::Item::Struct(item) => {
                no_generics(&item.generics)?;
                let mut fields = Vec::new();
                for (k, field) in item.fields.iter().enumerate() {
                    let ty = Infer::new(self).parse_type(&field.ty)?;
                    if !self.has_layout(&ty) {
                        let help = "use numbers, `bool`, arrays that are not empty, and `#[device]` structs and enums";
                        return Err(Error::at(&field.ty, "this type cannot be a field of a `#[device]` struct", help));
                    }
                    fields.push((field.ident.as_ref().map_or(k.to_string(), |name| name.unraw().to_string()), ty));
                }
                if fields.is_empty() {
                    return Err(Error::at(&item.ident, "a `#[device]` struct cannot be empty", "give it a field"));
                }
                Ok(Item::Struct { name: item.ident.unraw().to_string(), fields })
            }
            syn::Item::Enum(item) => {
                no_generics(&item.generics)?;
                let repr = enum_repr(&item.attrs).unwrap_or(Prim::I32);
                let mut variants: Vec<(String, i128)> = Vec::new();
                for variant in &item.variants {
                    if !variant.fields.is_empty() {
                        return Err(Error::at(
                            &variant.fields,
                            "a `#[device]` enum cannot have fields",
                            "pair it with a struct",
                        ));
                    }
                    let next = variants.last().map_or(0, |last| last.1 + 1);
                    let value =
                        variant.discriminant.as_ref().map_or(Ok(next), |(_, value)| self.evaluate(value, repr))?;
                    variants.push((variant.ident.unraw().to_string(), value));
                }
                Ok(Item::Enum { name: item.ident.unraw().to_string(), repr, variants })
            }
            other => {
                let problem = "`#[device]` goes on a `fn`, a `const`, a `struct` or an `enum`";
                Err(Error::new(other.span(), problem, "move the code into one of those"))
            }
        }
    }

    /// Whether both languages lay the type out alike.
    pub fn has_layout(&self, ty: &Ty) -> bool {
        match ty {
            Ty::Prim(_) | Ty::Param(_) | Ty::Named(_) => true,
            Ty::Array(item, length) => *length > 0 && self.has_layout(item),
            Ty::Of(Family::Complex, _) => true,
            _ => false,
        }
    }

    /// Whether any bits at all are a value of the type.
    pub fn is_plain_data(&self, ty: &Ty) -> bool {
        match ty {
            Ty::Array(item, _) => self.is_plain_data(item),
            Ty::Named(key) => {
                matches!(&*self.library[key], Item::Struct { fields, .. } if fields.iter().all(|f| self.is_plain_data(&f.1)))
            }
            _ => *ty != Ty::BOOL,
        }
    }
}

/// The integer type that `#[repr(..)]` names.
pub fn enum_repr(attributes: &[syn::Attribute]) -> Option<Prim> {
    let reprs = attributes.iter().filter(|attribute| attribute.path().is_ident("repr"));
    reprs.filter_map(|repr| repr.parse_args::<syn::Ident>().ok()).find_map(|name| Prim::named(&name.to_string()))
}
