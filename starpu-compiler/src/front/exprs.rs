//! Expressions: literals, operators, places and aggregates.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::hir::*;
use super::infer::{Class, Infer};
use crate::error::{Error, Loc, Result};
use crate::prim::Prim;

/// An operator, and whether it assigns.
fn binary(op: &syn::BinOp) -> Option<(Binary, bool, Span)> {
    macro_rules! table {
        ($($plain:ident $($assign:ident)?,)*) => {
            match op {
                $(syn::BinOp::$plain(token) => Some((Binary::$plain, false, token.spans[0])),
                $(syn::BinOp::$assign(token) => Some((Binary::$plain, true, token.spans[0])),)?)*
                _ => None,
            }
        };
    }
    table! {
        Add AddAssign, Sub SubAssign, Mul MulAssign, Div DivAssign, Rem RemAssign, BitAnd BitAndAssign,
        BitOr BitOrAssign, BitXor BitXorAssign, Shl ShlAssign, Shr ShrAssign, Eq, Ne, Lt, Le, Gt, Ge, And, Or,
    }
}

pub(super) fn bare(expr: &syn::Expr) -> &syn::Expr {
    match expr {
        syn::Expr::Paren(syn::ExprParen { expr, .. }) | syn::Expr::Group(syn::ExprGroup { expr, .. }) => bare(expr),
        _ => expr,
    }
}

/// The literal that takes its type from a cast round it, as in `3_000_000_000 as u64`.
fn cast_literal(expr: &syn::Expr) -> Option<&syn::Lit> {
    match bare(expr) {
        syn::Expr::Lit(literal) => Some(&literal.lit),
        syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_) | syn::UnOp::Not(_), expr, .. }) => cast_literal(expr),
        syn::Expr::Block(block) if let [syn::Stmt::Expr(only, None)] = &block.block.stmts[..] => cast_literal(only),
        _ => None,
    }
}

fn unsupported(expr: &syn::Expr) -> Error {
    let (what, help) = match expr {
        syn::Expr::Try(_) => ("`?`", "fail the task with `assert!`"),
        syn::Expr::Let(_) => ("`if let` or `while let`", "use `match`, or `matches!`"),
        syn::Expr::Unsafe(_) => {
            ("`unsafe`, except round `parallel_unchecked`,", "index with `[..]`: checks that are proved cost nothing")
        }
        syn::Expr::Async(_) | syn::Expr::Await(_) => ("`async`", "submit tasks, which run asynchronously"),
        syn::Expr::RawAddr(_) => ("a raw pointer", "use a reference or an index"),
        _ => ("this expression", "see the language reference for what is"),
    };
    Error::at(expr, format_args!("{what} is not part of the codelet language"), help)
}

impl<'s> Infer<'_, 's> {
    pub(super) fn expr(&mut self, source: &'s syn::Expr) -> Result<Expr> {
        use syn::Expr as E;
        let expr = match source {
            E::Paren(_) | E::Group(_) => self.expr(bare(source)),
            E::Lit(literal) => self.literal(&literal.lit),
            E::Path(path) if path.qself.is_none() => self.path(&path.path),
            E::Unary(unary) => self.unary(unary),
            E::Binary(operation) => self.binary(operation),
            E::Assign(assign) => self.assign(assign),
            E::Cast(cast) => self.cast(cast),
            E::Reference(reference) => self.expr(&reference.expr).map(|place| {
                let mut borrow = self.borrow(place);
                if let Kind::Ref(_, may_write) = &mut *borrow.0 {
                    *may_write = reference.mutability.is_some();
                }
                borrow
            }),
            E::Field(field) => self.field(field),
            E::Index(index) => self.index(index),
            E::Tuple(tuple) => self.tuple(tuple, Self::expr),
            E::Struct(literal) => self.struct_literal(literal),
            E::Array(array) => self.array(array),
            E::Repeat(repeat) => self.repeat(repeat),
            E::Range(range) => self.range(range),
            E::Call(call) => self.call(call),
            E::MethodCall(call) => self.method_call(call),
            E::Closure(closure) => self.closure(closure, None),
            E::Macro(call) => self.macro_call(&call.mac),
            _ => self.control(source).unwrap_or_else(|| Err(unsupported(source))),
        }?;
        let decides_a_type = match (source, &*expr.0) {
            (E::Lit(_), _) => self.class(&Ty::Var(expr.1)).is_some(),
            (E::Path(_), Kind::Local(_)) => false,
            (E::MethodCall(call), _) => call.method == "into",
            _ => matches!(source, E::Path(_) | E::Cast(_) | E::Call(_) | E::Struct(_)),
        };
        if decides_a_type {
            self.observe(source, &expr);
        }
        Ok(expr)
    }

    pub(super) fn expr_as(&mut self, source: &'s syn::Expr, ty: &Ty) -> Result<Expr> {
        let expr = self.expr(source)?;
        self.coerce(expr, ty)
    }

    pub(super) fn borrow(&mut self, place: Expr) -> Expr {
        let (ty, loc) = (Ty::Var(place.1).reference(), place.2);
        self.node(Kind::Ref(place, true), ty, loc)
    }

    pub(super) fn literal(&mut self, literal: &syn::Lit) -> Result<Expr> {
        let mut typed = |suffix: &str, class| match Prim::named(suffix) {
            Some(prim) => Ok(Ty::Prim(prim)),
            None if suffix.is_empty() => Ok(self.fresh(class)),
            None => Err(Error::at(
                literal,
                format_args!("`{suffix}` is not part of the codelet language"),
                "use a type of up to 64 bits",
            )),
        };
        let (kind, ty) = match literal {
            syn::Lit::Int(int) if int.suffix().starts_with('f') => {
                (Kind::Float(int.base10_digits().into()), typed(int.suffix(), Class::Float)?)
            }
            syn::Lit::Int(int) => (Kind::Int(int.base10_parse()?), typed(int.suffix(), Class::Int)?),
            syn::Lit::Float(float) => (Kind::Float(float.base10_digits().into()), typed(float.suffix(), Class::Float)?),
            syn::Lit::Bool(truth) => (Kind::Int(truth.value.into()), Ty::BOOL),
            syn::Lit::Byte(byte) => (Kind::Int(byte.value().into()), Ty::Prim(Prim::U8)),
            _ => {
                return Err(Error::at(
                    literal,
                    "text is not part of the codelet language",
                    "use bytes, such as `b'a'`",
                ));
            }
        };
        Ok(self.node(kind, ty, literal.span()))
    }

    fn unary(&mut self, unary: &'s syn::ExprUnary) -> Result<Expr> {
        let operand = self.expr(&unary.expr)?;
        let loc = operand.2;
        if let syn::UnOp::Deref(star) = unary.op {
            let target = self.fresh(Class::Any);
            self.unify(&target.clone().reference(), &Ty::Var(operand.1), star.span)?;
            return Ok(self.node(Kind::Deref(operand), target, loc));
        }
        let operand = self.operand(operand)?;
        let ty = Ty::Var(operand.1);
        Ok(self.node(if let syn::UnOp::Neg(_) = unary.op { Kind::Neg(operand) } else { Kind::Not(operand) }, ty, loc))
    }

    /// An operand with its references dropped. A user's own operators cannot come along to a device.
    fn operand(&mut self, expr: Expr) -> Result<Expr> {
        let expr = self.deref_all(expr);
        match self.ty(&expr) {
            Ty::Prim(_) | Ty::Param(_) | Ty::Var(_) | Ty::Never | Ty::Of(Family::Complex, _) => Ok(expr),
            ty => {
                let problem = format!("this operator cannot be applied to `{}` in a codelet", self.show(&ty));
                Err(Error::new(expr.2.span(), problem, "apply it to the fields, or call a `#[device]` function"))
            }
        }
    }

    fn is_comparable(&self, ty: &Ty) -> bool {
        match self.shallow(ty) {
            Ty::Tuple(items) => items.iter().all(|item| self.is_comparable(item)),
            Ty::Array(item, length) => length <= 16 && self.is_comparable(&item),
            Ty::Named(key) => matches!(*self.cx.library[&key], Item::Enum { .. }),
            Ty::Of(family, _) => family == Family::Complex,
            ty => !matches!(ty, Ty::Closure(_)),
        }
    }

    fn binary(&mut self, source: &'s syn::ExprBinary) -> Result<Expr> {
        let (op, assigns, span) =
            binary(&source.op).ok_or_else(|| Error::at(&source.op, "unknown operator", "use another"))?;
        let (left, right) = (self.expr(&source.left)?, self.expr(&source.right)?);
        if !assigns {
            return self.operation(op, left, right, span);
        }
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        self.result_type(op, &left, &right)?;
        let loc = left.2;
        Ok(self.node(Kind::Assign(left, Some(op), right), Ty::UNIT, loc))
    }

    pub(super) fn operation(&mut self, op: Binary, left: Expr, right: Expr, span: Span) -> Result<Expr> {
        let (left, right) = (self.deref_all(left), self.deref_all(right));
        let whole = matches!(op, Binary::Eq | Binary::Ne) && self.is_comparable(&Ty::Var(left.1));
        let (left, right) = if whole { (left, right) } else { (self.operand(left)?, self.operand(right)?) };
        let ty = self.result_type(op, &left, &right)?;
        Ok(self.node(Kind::Binary(op, left, right), ty, span))
    }

    fn result_type(&mut self, op: Binary, left: &Expr, right: &Expr) -> Result<Ty> {
        use Binary::*;
        let (a, b, span) = (self.ty(left), self.ty(right), right.2.span());
        match (op, &a, &b) {
            (Shl | Shr, ..) => Ok(a),
            (Rem, Ty::Of(Family::Complex, _), _) | (Rem, _, Ty::Of(Family::Complex, _)) => Err(Error::new(
                span,
                "the remainder of complex numbers is not part of the codelet language",
                "compute it from the parts",
            )),
            (Add | Sub | Mul | Div, complex @ Ty::Of(Family::Complex, part), real)
            | (Add | Sub | Mul | Div, real, complex @ Ty::Of(Family::Complex, part))
                if self.class(real) == Some(Class::Float) =>
            {
                self.unify(part, real, span).map(|()| complex.clone())
            }
            (Eq | Ne | Lt | Le | Gt | Ge | And | Or, ..) => self.unify(&a, &b, span).map(|()| Ty::BOOL),
            _ => self.unify(&a, &b, span).map(|()| a),
        }
    }

    fn assignee(&mut self, source: &'s syn::Expr) -> Result<Expr> {
        match bare(source) {
            syn::Expr::Tuple(tuple) => self.tuple(tuple, Self::assignee),
            syn::Expr::Infer(wild) => {
                let ty = self.fresh(Class::Any);
                Ok(self.node(Kind::Ignore, ty, wild.underscore_token.span))
            }
            other @ (syn::Expr::Array(_) | syn::Expr::Struct(_) | syn::Expr::Call(_)) => {
                Err(Error::at(other, "only a tuple can be taken apart by an assignment in a codelet", "use `let`"))
            }
            other => self.expr(other),
        }
    }

    fn assign(&mut self, source: &'s syn::ExprAssign) -> Result<Expr> {
        let place = self.assignee(&source.left)?;
        let (value, loc) = (self.expr_as(&source.right, &Ty::Var(place.1))?, place.2);
        Ok(self.node(Kind::Assign(place, None, value), Ty::UNIT, loc))
    }

    fn cast(&mut self, source: &'s syn::ExprCast) -> Result<Expr> {
        let to = self.parse_type(&source.ty)?;
        if !matches!(to, Ty::Prim(_) | Ty::Var(_)) {
            return Err(Error::at(&source.ty, "a codelet casts only between numbers", "remove the cast"));
        }
        let value = match cast_literal(&source.expr) {
            Some(_) => {
                let value = self.unobserved(|this| this.expr(&source.expr))?;
                if matches!(self.ty(&value), Ty::Var(_)) && self.class(&Ty::Var(value.1)) == self.class(&to) {
                    self.coerce(value, &to)?
                } else {
                    value
                }
            }
            None => self.expr(&source.expr)?,
        };
        Ok(self.node(Kind::Cast(value), to, source.as_token.span))
    }

    /// The fields of a tuple, a struct, a complex number or a range.
    pub(super) fn fields(&self, ty: &Ty) -> Vec<(String, Ty)> {
        let pair = |first: &str, second: &str, ty: Ty| vec![(first.to_owned(), ty.clone()), (second.to_owned(), ty)];
        match self.shallow(ty) {
            Ty::Tuple(items) => items.into_iter().enumerate().map(|(k, item)| (k.to_string(), item)).collect(),
            Ty::Of(Family::Complex, part) => pair("re", "im", *part),
            Ty::Of(Family::Range, bound) => pair("start", "end", *bound),
            Ty::Named(key) if let Item::Struct { fields, .. } = &*self.cx.library[&key] => fields.clone(),
            _ => Vec::new(),
        }
    }

    pub(super) fn member(&self, ty: &Ty, member: &syn::Member) -> Result<(usize, Ty, Span)> {
        let (name, span) = match member {
            syn::Member::Named(name) => (name.unraw().to_string(), name.span()),
            syn::Member::Unnamed(index) => (index.index.to_string(), index.span),
        };
        let found = self.fields(ty).into_iter().enumerate().find(|(_, field)| field.0 == name);
        let missing =
            || Error::rustcs(span, format_args!("the codelet compiler finds no field `{name}` in `{}`", self.show(ty)));
        found.map(|(k, (_, ty))| (k, ty, span)).ok_or_else(missing)
    }

    fn field(&mut self, source: &'s syn::ExprField) -> Result<Expr> {
        let base = self.expr(&source.base).map(|base| self.deref_all(base))?;
        let ((k, ty, _), loc) = (self.member(&Ty::Var(base.1), &source.member)?, base.2);
        Ok(self.node(Kind::Field(base, k), ty, loc))
    }

    fn index(&mut self, source: &'s syn::ExprIndex) -> Result<Expr> {
        let base = self.expr(&source.expr).map(|base| self.deref_all(base))?;
        let (index, loc) = (self.expr(&source.index)?, base.2);
        let (expected, ty) = match (self.ty(&base), self.ty(&index)) {
            (Ty::Of(Family::Matrix, item), _) => (Ty::Tuple(vec![Ty::USIZE; 2]), *item),
            (Ty::Array(item, _) | Ty::Of(Family::Slice, item), Ty::Of(range, _)) => {
                (Ty::of(range, Ty::USIZE), Ty::Of(Family::Slice, item))
            }
            (Ty::Array(item, _) | Ty::Of(Family::Slice, item), _) => (Ty::USIZE, *item),
            (other, _) => {
                return Err(Error::rustcs(
                    loc.span(),
                    format_args!("the codelet compiler cannot index `{}`", self.show(&other)),
                ));
            }
        };
        let index = self.coerce(index, &expected)?;
        Ok(self.node(Kind::Index(base, index), ty, loc))
    }

    pub(super) fn aggregate(&mut self, fields: Vec<Expr>, ty: Ty, loc: impl Into<Loc>) -> Expr {
        self.node(Kind::Fields(fields.into_iter().enumerate().collect(), None), ty, loc)
    }

    fn tuple(
        &mut self,
        source: &'s syn::ExprTuple,
        each: fn(&mut Self, &'s syn::Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let items = source.elems.iter().map(|item| each(self, item)).collect::<Result<Vec<_>>>()?;
        let ty = Ty::Tuple(items.iter().map(|item| Ty::Var(item.1)).collect());
        Ok(self.aggregate(items, ty, source.paren_token.span.join()))
    }

    fn struct_literal(&mut self, source: &'s syn::ExprStruct) -> Result<Expr> {
        let ty = self.named_type(&source.path, source.path.segments.len())?;
        let mut fields = Vec::new();
        for field in &source.fields {
            let (k, field_ty, _) = self.member(&ty, &field.member)?;
            // The witness cannot wrap the value of a field in shorthand.
            let value = match field.colon_token {
                Some(_) => self.expr_as(&field.expr, &field_ty)?,
                None => self.unobserved(|this| this.expr_as(&field.expr, &field_ty))?,
            };
            fields.push((k, value));
        }
        let base = source.rest.as_ref().map(|base| self.expr_as(base, &ty)).transpose()?;
        if base.is_none() && !(0..self.fields(&ty).len()).all(|k| fields.iter().any(|field| field.0 == k)) {
            return Err(Error::rustcs(source.span(), "a field is missing"));
        }
        Ok(self.node(Kind::Fields(fields, base), ty, source.brace_token.span.join()))
    }

    fn array(&mut self, source: &'s syn::ExprArray) -> Result<Expr> {
        let item = self.fresh(Class::Any);
        let items = source.elems.iter().map(|source| self.expr_as(source, &item)).collect::<Result<Vec<_>>>()?;
        let ty = Ty::Array(Box::new(item), items.len() as u64);
        Ok(self.node(Kind::Array(items), ty, source.bracket_token.span.join()))
    }

    fn repeat(&mut self, source: &'s syn::ExprRepeat) -> Result<Expr> {
        let (item, length) = (self.expr(&source.expr)?, self.length(&source.len)?);
        let ty = Ty::Array(Box::new(Ty::Var(item.1)), length);
        Ok(self.node(Kind::Repeat(item, length), ty, source.bracket_token.span.join()))
    }

    fn range(&mut self, source: &'s syn::ExprRange) -> Result<Expr> {
        let bound = self.fresh(Class::Any);
        let mut end_of =
            |end: &'s Option<Box<syn::Expr>>| end.as_ref().map(|end| self.expr_as(end, &bound)).transpose();
        let (start, end) = (end_of(&source.start)?, end_of(&source.end)?);
        let (inclusive, span) = match source.limits {
            syn::RangeLimits::HalfOpen(dots) => (false, dots.spans[0]),
            syn::RangeLimits::Closed(dots) => (true, dots.spans[0]),
        };
        Ok(match (start, end) {
            (Some(start), Some(end)) => self.aggregate(
                vec![start, end],
                Ty::of(if inclusive { Family::RangeInclusive } else { Family::Range }, bound),
                span,
            ),
            (start, end) => {
                self.node(Kind::OpenRange { start, end, inclusive }, Ty::of(Family::OpenRange, bound), span)
            }
        })
    }
}
