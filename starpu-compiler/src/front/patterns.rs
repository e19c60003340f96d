//! Patterns.

use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;

use super::hir::*;
use super::infer::{Class, Infer};
use super::names;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
struct Mode {
    /// The pattern is a `match` arm's, where a capital letter marks a constant.
    refutable: bool,
    /// It has looked through a reference, so its bindings are references.
    by_ref: bool,
}

impl<'s> Infer<'_, 's> {
    pub(super) fn pattern(&mut self, source: &'s syn::Pat, ty: &Ty) -> Result<Pat> {
        self.unobserved(|this| this.pattern_in(source, ty, Mode { refutable: false, by_ref: false }))
    }

    pub(super) fn refutable_pattern(&mut self, source: &'s syn::Pat, ty: &Ty) -> Result<Pat> {
        self.unobserved(|this| this.pattern_in(source, ty, Mode { refutable: true, by_ref: false }))
    }

    fn pattern_in(&mut self, source: &'s syn::Pat, ty: &Ty, mode: Mode) -> Result<Pat> {
        use syn::Pat as P;
        match source {
            P::Wild(_) => Ok(Pat::Wild),
            P::Paren(inner) => self.pattern_in(&inner.pat, ty, mode),
            P::Type(typed) => {
                let written = self.parse_type(&typed.ty)?;
                self.unify(&written, ty, typed.colon_token.span)?;
                self.pattern_in(&typed.pat, ty, mode)
            }
            P::Ident(name) if !(mode.refutable && names::is_constant_pattern(name)) => self.binding(name, ty, mode),
            P::Reference(reference) => {
                let target = self.fresh(Class::Any);
                self.unify(&target.clone().reference(), ty, reference.and_token.span)?;
                Ok(Pat::Deref(Box::new(self.pattern_in(&reference.pat, &target, Mode { by_ref: false, ..mode })?)))
            }
            _ if let Ty::Of(Family::Ref, target) = self.shallow(ty) => {
                Ok(Pat::Deref(Box::new(self.pattern_in(source, &target, Mode { by_ref: true, ..mode })?)))
            }
            _ => self.structure(source, ty, mode),
        }
    }

    fn binding(&mut self, source: &'s syn::PatIdent, ty: &Ty, mode: Mode) -> Result<Pat> {
        let also = source.subpat.as_ref().map(|(_, also)| self.pattern_in(also, ty, mode).map(Box::new)).transpose()?;
        let mutable = source.mutability.is_some() && source.by_ref.is_none();
        let by_ref = source.by_ref.is_some() || mode.by_ref && !mutable;
        if mode.refutable {
            self.cx.witness.bindings.push(source.ident.clone());
        }
        let local = self.declare(
            source.ident.unraw().to_string(),
            mutable,
            if by_ref { ty.clone().reference() } else { ty.clone() },
        );
        Ok(Pat::Bind { local, by_ref, also })
    }

    fn structure(&mut self, source: &'s syn::Pat, ty: &Ty, mode: Mode) -> Result<Pat> {
        use syn::Pat as P;
        let constant = match source {
            P::Lit(literal) => self.literal(&literal.lit)?,
            P::Path(path) if path.qself.is_none() => self.path(&path.path)?,
            P::Ident(name) => {
                let path = syn::ExprPath { attrs: Vec::new(), qself: None, path: name.ident.clone().into() };
                self.expr(self.cx.arena.alloc(syn::Expr::Path(path)))?
            }
            P::Range(range) => {
                let mut end_of =
                    |end: &'s Option<Box<syn::Expr>>| end.as_ref().map(|end| self.expr_as(end, ty)).transpose();
                let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
                return Ok(Pat::Range { start: end_of(&range.start)?, end: end_of(&range.end)?, inclusive });
            }
            P::Or(either) => {
                let before = self.locals.len();
                let cases = either.cases.iter().map(|case| self.pattern_in(case, ty, mode)).collect::<Result<_>>()?;
                if self.locals.len() > before {
                    return Err(Error::at(
                        source,
                        "a codelet cannot bind a name inside `|`",
                        "bind round it, as in `x @ (1 | 2)`, or write two arms",
                    ));
                }
                return Ok(Pat::Or(cases));
            }
            P::Tuple(tuple) => {
                if matches!(self.shallow(ty), Ty::Var(_)) {
                    let shape = Ty::Tuple(tuple.elems.iter().map(|_| self.fresh(Class::Any)).collect());
                    self.unify(&shape, ty, source.span())?;
                }
                return self.positional(&tuple.elems, ty, mode);
            }
            P::TupleStruct(syn::PatTupleStruct { path, elems, .. }) => {
                let named = self.named_type(path, path.segments.len())?;
                return self.unify(&named, ty, source.span()).and_then(|()| self.positional(elems, ty, mode));
            }
            P::Struct(named) => {
                let written = self.named_type(&named.path, named.path.segments.len())?;
                self.unify(&written, ty, source.span())?;
                let field = |field: &'s syn::FieldPat| {
                    let (k, field_ty, _) = self.member(ty, &field.member)?;
                    Ok((k, self.pattern_in(&field.pat, &field_ty, mode)?))
                };
                return named.fields.iter().map(field).collect::<Result<_>>().map(Pat::Fields);
            }
            P::Slice(array)
                if let Ty::Array(item, length) = self.shallow(ty)
                    && length == array.elems.len() as u64 =>
            {
                return array
                    .elems
                    .iter()
                    .map(|each| self.pattern_in(each, &item, mode))
                    .collect::<Result<_>>()
                    .map(Pat::Elements);
            }
            _ => {
                return Err(Error::at(
                    source,
                    "this pattern is not part of the codelet language",
                    "bind the whole value, and index it",
                ));
            }
        };
        self.coerce(constant, ty).map(Pat::Equals)
    }

    fn positional(&mut self, items: &'s Punctuated<syn::Pat, syn::Token![,]>, ty: &Ty, mode: Mode) -> Result<Pat> {
        let (fields, mut skipped, mut patterns) = (self.fields(ty), 0, Vec::new());
        for (at, item) in items.iter().enumerate() {
            if let syn::Pat::Rest(_) = item {
                skipped = fields.len().wrapping_sub(items.len());
                continue;
            }
            let k = at.wrapping_add(skipped);
            let (_, field_ty) =
                fields.get(k).ok_or_else(|| Error::rustcs(item.span(), "this pattern does not fit its value"))?;
            patterns.push((k, self.pattern_in(item, field_ty, mode)?));
        }
        Ok(Pat::Fields(patterns))
    }
}
