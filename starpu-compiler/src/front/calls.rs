//! Calls of functions, methods and closures.

use proc_macro2::Span;
use syn::spanned::Spanned;

use super::exprs::bare;
use super::hir::*;
use super::infer::{Class, Infer};
use super::items::last_name;
use super::methods::{self, Receiver};
use super::{names, types};
use crate::error::{Error, Result};
use crate::prim::Prim;

/// What a method wants for one argument.
enum Wants {
    Value(Ty),
    /// Anything that a `for` loop takes, with this item.
    Items(Ty),
    /// A closure with these parameters and this result.
    Closure(Vec<Ty>, Ty),
}

type Arguments<'s> = &'s syn::punctuated::Punctuated<syn::Expr, syn::Token![,]>;

fn unknown_method(name: &syn::Ident, receiver: &str) -> Error {
    let help = match &*name.to_string() {
        "max" | "min" | "max_by" | "min_by" | "reduce" if receiver.starts_with("impl") => {
            "use `fold`, as in `.fold(f32::MIN, f32::max)`"
        }
        "get" | "get_mut" | "first" | "last" | "next" | "find" | "position" | "unwrap" => {
            "codelets have no `Option`; test the length and index, or use a loop"
        }
        checked if checked.starts_with("checked_") => "use the `overflowing_` or `saturating_` form",
        "collect" | "to_vec" | "push" => "a codelet cannot allocate; write into an array or an argument",
        _ => "write it out, or as a free function marked `#[device]`",
    };
    Error::at(name, format_args!("`{name}` is not a method of `{receiver}` in the codelet language"), help)
}

impl<'s> Infer<'_, 's> {
    pub(super) fn call(&mut self, call: &'s syn::ExprCall) -> Result<Expr> {
        let syn::Expr::Path(syn::ExprPath { qself: None, path, .. }) = bare(&call.func) else {
            return Err(Error::at(
                &call.func,
                "a codelet calls only what it names",
                "bind the closure with `let` first",
            ));
        };
        let last = &path.segments[path.segments.len() - 1];
        let (name, span) = (last_name(path), last.ident.span());
        if self.local(path).is_some() {
            let closure = self.path(path)?;
            let Ty::Closure(mut params) = self.ty(&closure) else {
                return Err(Error::rustcs(span, "this is not a closure"));
            };
            let result = params.pop().expect("a closure has a result");
            let args = self.arguments(&call.args, params.into_iter().map(Wants::Value), span)?;
            return Ok(self.node(Kind::CallClosure(closure, args), result, span));
        } else if names::parallelism(&name).is_some() {
            return Err(Error::at(
                call,
                format_args!("`{name}(..)` must be what a `for` loop runs over"),
                "move any adaptor into the loop's body",
            ));
        } else if names::is_associated(path) {
            let owner = self.named_type(path, path.segments.len() - 1)?;
            return self.associated_call(owner, &last.ident, &call.args);
        } else if names::is_std(path) {
            return self.std_call(path, &call.args);
        }
        let (key, item) = self.item(path)?;
        let signature = match &*item {
            Item::Function(Function { signature, .. }) | Item::Codelet { signature, .. } => signature,
            Item::Struct { fields, .. } => {
                let fields =
                    self.arguments(&call.args, fields.iter().map(|field| Wants::Value(field.1.clone())), span)?;
                return Ok(self.aggregate(fields, Ty::Named(key), span));
            }
            _ => return Err(Error::rustcs(span, format_args!("`{name}` is not a function"))),
        };
        let written = types::type_arguments(last);
        let generic =
            |k| written.get(k).copied().map(|ty| self.parse_type(ty)).unwrap_or_else(|| Ok(self.fresh(Class::Any)));
        let generics = (0..signature.generics.len()).map(generic).collect::<Result<Vec<_>>>()?;
        let mut instantiate = |ty: &Ty| {
            ty.map(&mut |leaf| if let Ty::Param(k) = leaf { generics[*k].clone() } else { self.fresh(Class::Any) })
        };
        let (params, result): (Vec<_>, _) =
            (signature.params.iter().map(&mut instantiate).collect(), instantiate(&signature.result));
        let args = self.arguments(&call.args, params.into_iter().map(Wants::Value), span)?;
        let generics = generics.into_iter().map(|ty| self.intern(ty)).collect();
        Ok(self.node(Kind::Call(key, generics, args), result, span))
    }

    fn arguments(
        &mut self,
        sources: impl IntoIterator<Item = &'s syn::Expr, IntoIter: ExactSizeIterator>,
        wanted: impl ExactSizeIterator<Item = Wants>,
        span: Span,
    ) -> Result<Vec<Expr>> {
        let sources = sources.into_iter();
        if sources.len() != wanted.len() {
            return Err(Error::rustcs(span, "this call has the wrong number of arguments"));
        }
        let argument = |(source, wants)| match wants {
            Wants::Value(ty) => self.expr_as(source, &ty),
            Wants::Items(item) => {
                let items = self.expr(source)?;
                let actual = self.item_type(&items)?;
                self.unify(&item, &actual, span).map(|()| items)
            }
            Wants::Closure(params, result) => self.function_argument(source, params, result),
        };
        sources.zip(wanted).map(argument).collect()
    }

    fn std_call(&mut self, path: &syn::Path, args: Arguments<'s>) -> Result<Expr> {
        let (name, span, ty) = (last_name(path), path.span(), self.fresh(Class::Any));
        let (method, params, result) = match &*name {
            "swap" => ("exchange", [ty.clone().reference(), ty.reference()], Ty::UNIT),
            "replace" => ("replace", [ty.clone().reference(), ty.clone()], ty),
            "min" | "max" => (&*name, [ty.clone(), ty.clone()], ty),
            _ => return Err(self.outer_item(path, path.segments.len()).expect_err("`std` has no `#[device]` items")),
        };
        let args = self.arguments(args, params.into_iter().map(Wants::Value), span)?;
        Ok(self.node(Kind::Method(method.into(), args), result, span))
    }

    fn associated_call(&mut self, owner: Ty, name: &syn::Ident, args: Arguments<'s>) -> Result<Expr> {
        let (method, span) = (name.to_string(), name.span());
        let is_number = !matches!(owner, Ty::Named(_));
        let (params, result) = match (&*method, &owner) {
            ("new", Ty::Of(Family::Complex, part)) => {
                let parts = self.arguments(args, [(); 2].map(|()| Wants::Value((**part).clone())).into_iter(), span)?;
                return Ok(self.aggregate(parts, owner, span));
            }
            ("i", Ty::Of(Family::Complex, _)) => return Ok(self.node(Kind::Builtin("I".into()), owner, span)),
            ("default", _) if is_number => return Ok(self.node(Kind::Builtin("ZERO".into()), owner, span)),
            ("from_f64", _) if is_number => (vec![Ty::Prim(Prim::F64)], owner),
            ("from", Ty::Of(Family::Complex, part)) => (vec![(**part).clone()], owner),
            ("from", Ty::Prim(_)) => (vec![self.fresh(Class::Any)], owner),
            ("from_bits", Ty::Prim(prim)) => (vec![Ty::Prim(prim.unsigned())], owner),
            _ => self.numeric_signature(&owner, &method).ok_or_else(|| unknown_method(name, &self.show(&owner)))?,
        };
        let args = self.arguments(args, params.into_iter().map(Wants::Value), span)?;
        let args = args.into_iter().map(|arg| self.deref_all(arg)).collect();
        Ok(self.node(Kind::Method(method, args), result, span))
    }

    /// The signature of a method on numbers, with the receiver first.
    fn numeric_signature(&self, receiver: &Ty, name: &str) -> Option<(Vec<Ty>, Ty)> {
        match (receiver, self.class(receiver)) {
            (Ty::Of(Family::Complex, part), _) => methods::signature(Receiver::Complex, name, &self.shallow(part)),
            (Ty::Prim(prim), _) => methods::signature(Receiver::of(*prim), name, receiver),
            (Ty::Param(_), _) | (_, Some(Class::Float)) => methods::signature(Receiver::Float, name, receiver),
            (Ty::Var(_), _) => methods::signature(Receiver::Signed, name, receiver),
            _ => None,
        }
    }

    pub(super) fn method_call(&mut self, call: &'s syn::ExprMethodCall) -> Result<Expr> {
        let (name, span) = (call.method.to_string(), call.method.span());
        let receiver = self.expr(&call.receiver)?;
        if matches!(&*name, "any" | "all")
            && matches!(*receiver.0, Kind::Local(_) | Kind::Field(..) | Kind::Deref(_) | Kind::Index(..))
        {
            return Err(Error::at(
                &call.method,
                format_args!("in a codelet, `{name}` cannot advance an iterator that is kept"),
                "call it on a fresh one, or on a `clone()`",
            ));
        }
        let written = Ty::Var(receiver.1);
        let (receiver, ty) = (self.deref_all(receiver), self.peeled(&written));
        let (receiver, wanted, result) = match (&*name, &ty) {
            ("clone", ty) if !matches!(ty, Ty::Of(Family::Slice, _)) => {
                return Ok(self.node(Kind::Block(vec![receiver]), ty.clone(), span));
            }
            ("into", Ty::Prim(_) | Ty::Var(_)) => (receiver, Vec::new(), self.fresh(Class::Any)),
            ("into_iter", Ty::Array(item, _)) if !self.shallow(&written).is(Family::Ref) => {
                (receiver, Vec::new(), Ty::Of(Family::Iter, item.clone()))
            }
            _ if let Some((params, result)) = self.numeric_signature(&ty, &name) => {
                (receiver, params.into_iter().skip(1).map(Wants::Value).collect(), result)
            }
            _ => {
                let (wanted, result) = self
                    .container_signature(&ty, &name)
                    .ok_or_else(|| unknown_method(&call.method, &self.show(&ty)))?;
                let in_place = matches!(ty, Ty::Array(..) | Ty::Of(Family::Slice, _));
                (if in_place { self.borrow(receiver) } else { receiver }, wanted, result)
            }
        };
        if let Some(list) = &call.turbofish
            && let ("sum" | "product", [total]) = (&*name, &types::types_in(list)[..])
        {
            let total = self.parse_type(total)?;
            self.unify(&total, &result, span)?;
        }
        let mut args = self.arguments(&call.args, wanted.into_iter(), span)?;
        args.insert(0, receiver);
        Ok(self.node(Kind::Method(name, args), result, span))
    }

    /// The signature of a method on data or on an iterator, without the receiver.
    fn container_signature(&mut self, receiver: &Ty, name: &str) -> Option<(Vec<Wants>, Ty)> {
        let slice = |item: &Ty| Ty::of(Family::Slice, item.clone()).reference();
        let (iter, range) = (|item| Ty::of(Family::Iter, item), || Ty::of(Family::Range, Ty::USIZE));
        let (params, result) = match (receiver, name) {
            (
                Ty::Array(..) | Ty::Of(Family::Slice | Family::Range | Family::RangeInclusive | Family::Iter, _),
                "len",
            ) => (vec![], Ty::USIZE),
            (Ty::Array(..) | Ty::Of(Family::Slice | Family::Range | Family::RangeInclusive, _), "is_empty") => {
                (vec![], Ty::BOOL)
            }
            (Ty::Array(item, length), "map") => {
                let mapped = self.fresh(Class::Any);
                return Some((
                    vec![Wants::Closure(vec![(**item).clone()], mapped.clone())],
                    Ty::Array(Box::new(mapped), *length),
                ));
            }
            (Ty::Array(item, _) | Ty::Of(Family::Slice, item), _) => match name {
                "iter" | "iter_mut" | "into_iter" => (vec![], iter((**item).clone().reference())),
                "as_slice" | "as_mut_slice" => (vec![], slice(item)),
                "fill" => (vec![(**item).clone()], Ty::UNIT),
                "swap" => (vec![Ty::USIZE; 2], Ty::UNIT),
                "reverse" => (vec![], Ty::UNIT),
                "copy_from_slice" => (vec![slice(item)], Ty::UNIT),
                "split_at" | "split_at_mut" => (vec![Ty::USIZE], Ty::Tuple(vec![slice(item); 2])),
                "windows" | "chunks" | "chunks_mut" | "chunks_exact" | "chunks_exact_mut" => {
                    (vec![Ty::USIZE], iter(slice(item)))
                }
                _ => return None,
            },
            (Ty::Of(Family::Matrix | Family::Csr, _), "rows" | "cols") | (Ty::Of(Family::Matrix, _), "ld") => {
                (vec![], Ty::USIZE)
            }
            (Ty::Of(Family::Matrix | Family::Csr, _), "view" | "view_mut") => (vec![], receiver.clone()),
            (Ty::Of(Family::Matrix, item), "col" | "col_mut") => (vec![Ty::USIZE], slice(item)),
            (Ty::Of(Family::Matrix, _), "sub") => (vec![range(), range()], receiver.clone()),
            (Ty::Of(Family::Csr, _), "row_range") => (vec![Ty::USIZE], range()),
            (Ty::Of(Family::Csr, _), "columns") => (vec![], slice(&Ty::Prim(Prim::U32))),
            (Ty::Of(Family::Csr, item), "values") => (vec![], slice(item)),
            (Ty::Of(Family::Range | Family::RangeInclusive, bound), "contains") => {
                (vec![(**bound).clone().reference()], Ty::BOOL)
            }
            (Ty::Of(Family::Range | Family::RangeInclusive | Family::OpenRange | Family::Iter, item), _) => {
                return self.iterator_signature((**item).clone(), name);
            }
            _ => return None,
        };
        Some((params.into_iter().map(Wants::Value).collect(), result))
    }

    fn iterator_signature(&mut self, item: Ty, name: &str) -> Option<(Vec<Wants>, Ty)> {
        let (iter, other) = (|item| Ty::of(Family::Iter, item), self.fresh(Class::Any));
        Some(match name {
            "rev" | "into_iter" => (vec![], iter(item)),
            "step_by" | "skip" | "take" => (vec![Wants::Value(Ty::USIZE)], iter(item)),
            "copied" | "cloned" if let Ty::Of(Family::Ref, target) = self.shallow(&item) => (vec![], iter(*target)),
            "enumerate" => (vec![], iter(Ty::Tuple(vec![Ty::USIZE, item]))),
            "zip" => (vec![Wants::Items(other.clone())], iter(Ty::Tuple(vec![item, other]))),
            "map" => (vec![Wants::Closure(vec![item], other.clone())], iter(other)),
            "filter" => (vec![Wants::Closure(vec![item.clone().reference()], Ty::BOOL)], iter(item)),
            "fold" => {
                (vec![Wants::Value(other.clone()), Wants::Closure(vec![other.clone(), item], other.clone())], other)
            }
            "for_each" => (vec![Wants::Closure(vec![item], Ty::UNIT)], Ty::UNIT),
            "any" | "all" => (vec![Wants::Closure(vec![item], Ty::BOOL)], Ty::BOOL),
            "sum" | "product" => (vec![], self.peeled(&item)),
            "count" => (vec![], Ty::USIZE),
            _ => return None,
        })
    }

    /// What a `for` loop over `items` yields.
    pub(super) fn item_type(&mut self, items: &Expr) -> Result<Ty> {
        match (self.ty(items), self.peeled(&Ty::Var(items.1))) {
            (
                Ty::Of(Family::Range | Family::RangeInclusive | Family::OpenRange | Family::Iter, item)
                | Ty::Array(item, _),
                _,
            ) => Ok(*item),
            (_, Ty::Array(item, _) | Ty::Of(Family::Slice, item)) => Ok(item.reference()),
            (ty, _) => Err(Error::rustcs(
                items.2.span(),
                format_args!("the codelet compiler cannot iterate over `{}`", self.show(&ty)),
            )),
        }
    }

    /// A closure, or the name of one or of a function, where a method wants a closure.
    fn function_argument(&mut self, source: &'s syn::Expr, params: Vec<Ty>, result: Ty) -> Result<Expr> {
        let expected = Some((params.clone(), result.clone()));
        match bare(source) {
            syn::Expr::Closure(closure) => self.closure(closure, expected),
            function => {
                let names: Vec<_> =
                    (0..params.len()).map(|k| quote::format_ident!("__{k}", span = function.span())).collect();
                let syn::Expr::Closure(closure) =
                    &*self.cx.arena.alloc(syn::parse_quote!(|#(#names),*| #function(#(#names),*)))
                else {
                    unreachable!("a closure parses as one")
                };
                self.unobserved(|this| this.closure(closure, expected))
            }
        }
    }

    pub(super) fn closure(&mut self, source: &'s syn::ExprClosure, expected: Option<(Vec<Ty>, Ty)>) -> Result<Expr> {
        if let Some(keyword) = &source.capture {
            return Err(Error::at(keyword, "a `move` closure is not part of the codelet language", "remove `move`"));
        }
        let (mut params, result) = expected.unwrap_or_else(|| {
            (source.inputs.iter().map(|_| self.fresh(Class::Any)).collect(), self.fresh(Class::Any))
        });
        if params.len() != source.inputs.len() {
            return Err(Error::rustcs(source.span(), "this closure has the wrong number of parameters"));
        } else if let syn::ReturnType::Type(_, written) = &source.output {
            let written = self.parse_type(written)?;
            self.unify(&written, &result, source.span())?;
        }
        let (patterns, body) = self.scoped(|this| -> Result<_> {
            let patterns = source
                .inputs
                .iter()
                .zip(&params)
                .map(|(pattern, ty)| this.pattern(pattern, ty))
                .collect::<Result<_>>()?;
            Ok((patterns, this.returning(&result, |this| this.expr(&source.body))?))
        })?;
        let loc = body.2;
        params.push(result);
        Ok(self.node(Kind::Closure(patterns, body), Ty::Closure(params), loc))
    }
}
