//! Testing and binding patterns.

use super::value::{Place, Value};
use super::{Flow, Lower};
use crate::front::hir::{self, Kind as H, Pat};
use crate::ir::Expr;

impl<'l> Lower<'l> {
    pub(super) fn let_statement(&mut self, pattern: &'l Pat, value: Option<&'l hir::Expr>) -> Flow<()> {
        match (pattern, value) {
            (_, Some(place))
                if matches!(*place.0, H::Local(_) | H::Const(_) | H::Deref(_) | H::Field(..) | H::Index(..)) =>
            {
                self.place(place).and_then(|place| self.bind(pattern, place))
            }
            (_, Some(value)) => self.value(value).and_then(|value| self.bind_value(pattern, value)),
            (Pat::Bind { local, .. }, None) => {
                let declared = &self.frame().function.locals[*local];
                self.frame().locals[*local] = Some(self.allocate(&declared.name, &self.ty(declared.ty), None)?);
                Ok(())
            }
            (Pat::Fields(fields), None) => fields.iter().try_for_each(|(_, field)| self.let_statement(field, None)),
            (_, None) => Ok(()),
        }
    }

    pub(super) fn bind_value(&mut self, pattern: &'l Pat, value: Value<'l>) -> Flow<()> {
        self.bind(pattern, Place::Value(value))
    }

    /// The parts of `place` that a pattern's own parts match.
    fn parts(&mut self, pattern: &'l Pat, place: Place<'l>) -> Flow<Vec<(&'l Pat, Place<'l>)>> {
        match (pattern, place) {
            (Pat::Bind { also: Some(also), .. }, place) => Ok(vec![(also, place)]),
            (Pat::Fields(fields), place) => {
                fields.iter().map(|(k, field)| Ok((field, self.field(place.clone(), *k)?))).collect()
            }
            (Pat::Deref(inner), place) => {
                self.read(&place).and_then(|reference| self.dereference(reference)).map(|place| vec![(&**inner, place)])
            }
            (Pat::Elements(items), Place::Slice(slice) | Place::Value(Value::Stored(slice))) => {
                let copies = (0..).zip(items).map(|(k, item)| (item, self.element(&slice, &Expr::index(k))));
                Ok(copies.collect())
            }
            (Pat::Elements(items), Place::Value(Value::Elements(values))) => {
                Ok(items.iter().zip(values.into_iter().map(Place::Value)).collect())
            }
            (Pat::Elements(items), Place::Value(Value::Repeat(value, _))) => {
                Ok(items.iter().map(|item| (item, Place::Value((*value).clone()))).collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    pub(super) fn bind(&mut self, pattern: &'l Pat, place: Place<'l>) -> Flow<()> {
        if let Pat::Bind { local, by_ref, .. } = pattern {
            let hir::Local { name, mutable, ty } = &self.frame().function.locals[*local];
            let (ty, mut place) = (self.ty(*ty), place.clone());
            if let (true, Place::Value(value)) = (*by_ref, &place)
                && let hir::Ty::Of(_, target) = &ty
            {
                place = self.hold("", target, true, value.clone())?;
            }
            let value = if *by_ref { Value::reference(place) } else { self.read(&place)? };
            self.frame().locals[*local] = Some(self.hold(name, &ty, *mutable, value)?);
        }
        self.parts(pattern, place)?.into_iter().try_for_each(|(part, place)| self.bind(part, place))
    }

    /// Whether `place` matches.
    pub(super) fn test(&mut self, pattern: &'l Pat, place: &Place<'l>) -> Flow<Expr> {
        match pattern {
            Pat::Equals(constant) => {
                let (value, constant) = (self.read(place)?, self.value(constant)?);
                self.equal(&value, &constant)
            }
            Pat::Range { start, end, inclusive } => {
                let value = self.read(place).and_then(|value| self.scalar(value))?;
                let [start, end] =
                    [start, end].map(|bound| bound.as_ref().map(|bound| self.scalar_value(bound)).transpose());
                let below = end?.map(|end| if *inclusive { value.le(&end) } else { value.lt(&end) });
                Ok(Expr::all(start?.map(|start| start.le(&value)).into_iter().chain(below)))
            }
            Pat::Or(cases) => {
                cases.iter().try_fold(Expr::truth(false), |any, case| Ok(any.or(&self.test(case, place)?)))
            }
            _ => {
                let parts = self.parts(pattern, place.clone())?;
                parts
                    .into_iter()
                    .try_fold(Expr::truth(true), |all, (part, place)| Ok(all.and(&self.test(part, &place)?)))
            }
        }
    }
}
