//! The state of inference over one function, and unification.

use std::collections::HashMap;

use proc_macro2::Span;

use super::hir::*;
use super::items::Context;
use crate::error::{Error, Loc, Result};
use crate::prim::Prim;

/// What is known of a variable that has no type yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Any,
    Int,
    Float,
}

pub(super) enum Entry {
    Open(Class),
    Is(Ty),
}

pub(super) struct Label {
    pub id: LabelId,
    pub name: Option<String>,
    pub is_loop: bool,
    pub is_parallel: bool,
    /// The type that `break` carries, once one has been seen.
    pub value: Option<Ty>,
}

pub(super) struct Infer<'c, 's> {
    pub cx: &'c mut Context<'s>,
    pub bounds: Vec<Bound>,
    /// Generic parameters, and the library's aliases.
    pub type_names: HashMap<String, Ty>,
    pub table: Vec<Entry>,
    pub locals: Vec<Local>,
    pub scope: Vec<(String, LocalId)>,
    /// The first is the function's own, or the innermost closure's.
    pub labels: Vec<Label>,
    pub label_count: usize,
    /// Expressions whose types the witness is to observe, by address.
    pub observed: Vec<(*const syn::Expr, Ty)>,
    /// Off inside macros and patterns, which the witness leaves as they are.
    pub observing: bool,
    /// Whether a type that is not understood stands for any.
    pub loose: bool,
}

impl<'c, 's> Infer<'c, 's> {
    pub fn new(cx: &'c mut Context<'s>) -> Self {
        let (bounds, type_names, table, locals, scope, labels, observed) = Default::default();
        Self {
            cx,
            bounds,
            type_names,
            table,
            locals,
            scope,
            labels,
            label_count: 0,
            observed,
            observing: true,
            loose: false,
        }
    }

    pub fn fresh(&mut self, class: Class) -> Ty {
        self.table.push(Entry::Open(class));
        Ty::Var(self.table.len() - 1)
    }

    pub fn intern(&mut self, ty: Ty) -> TyId {
        if let Ty::Var(id) = ty {
            return id;
        }
        self.table.push(Entry::Is(ty));
        self.table.len() - 1
    }

    pub fn node(&mut self, kind: Kind, ty: Ty, loc: impl Into<Loc>) -> Expr {
        Expr(Box::new(kind), self.intern(ty), loc.into())
    }

    pub fn unit(&mut self, loc: Loc) -> Expr {
        self.node(Kind::Fields(Vec::new(), None), Ty::UNIT, loc)
    }

    /// The type with its outermost variables replaced.
    pub fn shallow(&self, ty: &Ty) -> Ty {
        let mut ty = ty;
        while let Ty::Var(id) = ty
            && let Entry::Is(known) = &self.table[*id]
        {
            ty = known;
        }
        ty.clone()
    }

    pub fn ty(&self, expr: &Expr) -> Ty {
        self.shallow(&Ty::Var(expr.1))
    }

    /// The type behind any references.
    pub fn peeled(&self, ty: &Ty) -> Ty {
        match self.shallow(ty) {
            Ty::Of(Family::Ref, inner) => self.peeled(&inner),
            ty => ty,
        }
    }

    /// Dereferences `expr` until it is no reference.
    pub fn deref_all(&mut self, mut expr: Expr) -> Expr {
        while let Ty::Of(Family::Ref, inner) = self.ty(&expr) {
            let loc = expr.2;
            expr = self.node(Kind::Deref(expr), *inner, loc);
        }
        expr
    }

    /// Whether a type is an integer or a float, or will be.
    pub fn class(&self, ty: &Ty) -> Option<Class> {
        match self.shallow(ty) {
            Ty::Prim(prim) if prim.is_int() => Some(Class::Int),
            Ty::Prim(prim) if prim.is_float() => Some(Class::Float),
            Ty::Param(k) if self.bounds[k] == Bound::Real => Some(Class::Float),
            Ty::Var(id) => {
                if let Entry::Open(class) = self.table[id] {
                    Some(class)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    /// The type in full, with rustc's fallbacks for what is still open.
    pub fn resolve(&self, ty: &Ty) -> Ty {
        ty.map(&mut |leaf| match leaf {
            Ty::Var(id) => match &self.table[*id] {
                Entry::Is(known) => self.resolve(known),
                Entry::Open(Class::Int) => Ty::Prim(Prim::I32),
                Entry::Open(Class::Float) => Ty::Prim(Prim::F64),
                Entry::Open(Class::Any) => Ty::UNIT,
            },
            param => param.clone(),
        })
    }

    fn occurs(&self, id: usize, ty: &Ty) -> bool {
        let mut found = false;
        ty.map(&mut |leaf| {
            if let Ty::Var(other) = leaf {
                found |= *other == id || matches!(&self.table[*other], Entry::Is(known) if self.occurs(id, known));
            }
            Ty::Never
        });
        found
    }

    fn merge(&mut self, a: &Ty, b: &Ty) -> bool {
        match (self.shallow(a), self.shallow(b)) {
            (Ty::Never, _) | (_, Ty::Never) => true,
            (a, b) if a == b => true,
            (Ty::Var(id), other) | (other, Ty::Var(id)) if self.class(&Ty::Var(id)) == Some(Class::Any) => {
                self.bind(id, other)
            }
            (Ty::Var(id), other) | (other, Ty::Var(id)) => {
                !matches!(other, Ty::Param(_)) && self.class(&Ty::Var(id)) == self.class(&other) && self.bind(id, other)
            }
            (Ty::Tuple(a), Ty::Tuple(b)) => a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| self.merge(a, b)),
            (Ty::Array(a, m), Ty::Array(b, n)) => m == n && self.merge(&a, &b),
            // Behind a reference an array is as good as a slice, and both are lowered alike.
            (Ty::Array(a, _), Ty::Of(Family::Slice, b)) | (Ty::Of(Family::Slice, a), Ty::Array(b, _)) => {
                self.merge(&a, &b)
            }
            (Ty::Of(f, a), Ty::Of(g, b)) => f == g && self.merge(&a, &b),
            _ => false,
        }
    }

    fn bind(&mut self, id: usize, ty: Ty) -> bool {
        let finite = !self.occurs(id, &ty);
        if finite {
            self.table[id] = Entry::Is(ty);
        }
        finite
    }

    pub fn unify(&mut self, a: &Ty, b: &Ty, span: Span) -> Result<()> {
        if self.merge(a, b) {
            return Ok(());
        }
        Err(Error::rustcs(
            span,
            format_args!("the codelet compiler expected `{}`, found `{}`", self.show(a), self.show(b)),
        ))
    }

    /// Gives `expr` the type `to`, dropping references that Rust would drop.
    pub fn coerce(&mut self, mut expr: Expr, to: &Ty) -> Result<Expr> {
        if let Ty::Of(Family::Ref, wanted) = self.shallow(to)
            && !matches!(self.shallow(&wanted), Ty::Of(Family::Ref, _))
            && self.class(&wanted) != Some(Class::Any)
        {
            while let Ty::Of(Family::Ref, inner) = self.ty(&expr)
                && self.shallow(&inner).is(Family::Ref)
            {
                let loc = expr.2;
                expr = self.node(Kind::Deref(expr), *inner, loc);
            }
        }
        self.unify(to, &Ty::Var(expr.1), expr.2.span())?;
        Ok(expr)
    }

    pub fn show(&self, ty: &Ty) -> String {
        match self.shallow(ty) {
            Ty::Prim(prim) => prim.name().into(),
            Ty::Param(_) => {
                self.type_names.iter().find(|named| *named.1 == self.shallow(ty)).map_or("T".into(), |n| n.0.clone())
            }
            Ty::Var(_) if self.class(ty) == Some(Class::Int) => "{integer}".into(),
            Ty::Var(_) if self.class(ty) == Some(Class::Float) => "{float}".into(),
            Ty::Var(_) => "_".into(),
            Ty::Never => "!".into(),
            Ty::Tuple(items) => {
                format!("({})", items.iter().map(|item| self.show(item)).collect::<Vec<_>>().join(", "))
            }
            Ty::Array(item, length) => format!("[{}; {length}]", self.show(&item)),
            Ty::Of(Family::Ref, item) => format!("&{}", self.show(&item)),
            Ty::Of(Family::Slice, item) => format!("[{}]", self.show(&item)),
            Ty::Of(Family::Iter, item) => format!("impl Iterator<Item = {}>", self.show(&item)),
            Ty::Of(family, item) => format!("{family:?}<{}>", self.show(&item)),
            Ty::Closure(_) => "{closure}".into(),
            Ty::Named(key) => match &*self.cx.library[&key] {
                Item::Struct { name, .. } | Item::Enum { name, .. } => name.clone(),
                _ => unreachable!("only structs and enums are types"),
            },
        }
    }

    /// Has the witness check the type of `source`.
    pub fn observe(&mut self, source: &syn::Expr, expr: &Expr) {
        if self.observing {
            self.observed.push((source, Ty::Var(expr.1)));
        }
    }

    pub fn unobserved<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.observing, false);
        let result = work(self);
        self.observing = before;
        result
    }

    /// Runs `work`, and then forgets the bindings that it made.
    pub fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (bindings, items) = (self.scope.len(), self.cx.inner.len());
        let result = work(self);
        self.scope.truncate(bindings);
        self.cx.inner.truncate(items);
        result
    }

    pub fn declare(&mut self, name: String, mutable: bool, ty: Ty) -> LocalId {
        let ty = self.intern(ty);
        self.scope.push((name.clone(), self.locals.len()));
        self.locals.push(Local { name, mutable, ty });
        self.locals.len() - 1
    }

    pub fn finish(self, signature: Signature, patterns: Vec<Pat>, body: Expr) -> Function {
        let types = (0..self.table.len()).map(|id| self.resolve(&Ty::Var(id))).collect();
        let observed: Vec<_> = self.observed.iter().map(|(source, ty)| (*source, self.resolve(ty))).collect();
        let generics: Vec<String> = (0..self.bounds.len()).map(|k| self.show(&Ty::Param(k))).collect();
        observed.into_iter().for_each(|(source, ty)| self.cx.witness.observe(source, &ty, &generics));
        Function { signature, file: self.cx.file.clone(), patterns, locals: self.locals, body, types }
    }
}
