//! Expressions, as values and as places.

use super::value::{Place, Slice, Value};
use super::{Flow, Lower};
use crate::front::hir::{self, Binary, Family, Item, Kind as H, Ty};
use crate::front::names::float_constant;
use crate::ir::{Access, Expr, Kind, Node, Op, Target, assigned_vars};
use crate::limits::{INLINED_DEPTH, INLINED_SIZE};
use crate::prim::Prim;

impl<'l> Lower<'l> {
    /// Runs `work` at the position of `source`, within the limits.
    fn within<T>(&mut self, source: &hir::Expr, work: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let outer = self.at;
        self.locate(source.2);
        (self.depth, self.size) = (self.depth + 1, self.size + 1);
        let result = if self.depth > INLINED_DEPTH {
            Err(self.refuse(
                format_args!("with its calls inlined, this nests more than {INLINED_DEPTH} levels deep"),
                "use fewer levels of calls",
            ))
        } else if self.size > INLINED_SIZE {
            Err(self.refuse(
                format_args!("with its calls inlined, this has more than {INLINED_SIZE} expressions"),
                "use loops, or several codelets",
            ))
        } else {
            work(self)
        };
        (self.depth, self.at) = (self.depth - 1, outer);
        result
    }

    pub(super) fn value(&mut self, source: &'l hir::Expr) -> Flow<Value<'l>> {
        self.within(source, |this| this.evaluate(source))
    }

    pub(super) fn scalar_value(&mut self, source: &'l hir::Expr) -> Flow<Expr> {
        self.value(source).and_then(|value| self.scalar(value))
    }

    pub(super) fn values(&mut self, sources: &'l [hir::Expr]) -> Flow<Vec<Value<'l>>> {
        sources.iter().map(|source| self.value(source)).collect()
    }

    fn evaluate(&mut self, source: &'l hir::Expr) -> Flow<Value<'l>> {
        match &*source.0 {
            H::Int(_) | H::Float(_) | H::Builtin(_) => self.literal(source),
            H::Local(_) | H::Const(_) | H::Deref(_) | H::Field(..) | H::Index(..) => {
                self.locate_place(source, false).and_then(|place| self.read(&place))
            }
            H::Neg(operand) => self.value(operand).and_then(|operand| self.negate(operand)),
            H::Not(operand) => self.scalar_value(operand).map(|operand| Value::Scalar(operand.not())),
            H::Binary(op @ (Binary::And | Binary::Or), left, right) => {
                self.short_circuit(*op == Binary::And, left, right).map(Value::Scalar)
            }
            H::Binary(op, left, right) => {
                self.value(left).and_then(|a| self.value(right).and_then(|b| self.binary(*op, a, b)))
            }
            H::Cast(operand) => {
                self.scalar_value(operand).and_then(|operand| self.convert(operand, &self.ty(source.1)))
            }
            H::Ref(place, may_write) => {
                self.within(place, |this| this.locate_place(place, *may_write)).map(Value::reference)
            }
            H::Fields(fields, base) => self.aggregate(fields, base.as_ref()),
            H::OpenRange { start, end, inclusive } => self.open_range(start, end, *inclusive),
            H::Array(items) => self.values(items).map(Value::Elements),
            H::Repeat(item, length) => self.value(item).map(|item| Value::Repeat(Box::new(item), *length)),
            H::Assign(place, None, value) => self.assign(place, value).map(|()| Value::UNIT),
            H::Assign(place, Some(op), value) => self.update(place, *op, value).map(|()| Value::UNIT),
            H::Let(pattern, value) => self.let_statement(pattern, value.as_ref()).map(|()| Value::UNIT),
            H::Block(steps) => steps.iter().try_fold(Value::UNIT, |_, step| self.value(step)),
            H::Call(key, generics, args) => self.call(*key, generics, args),
            H::Method(name, args) => self.method(name, args, source.1),
            H::Closure(patterns, body) => Ok(Value::Closure(patterns, body)),
            H::CallClosure(closure, args) => {
                self.value(closure).and_then(|closure| self.values(args).and_then(|args| self.apply(&closure, args)))
            }
            H::Assert { condition, pieces, values } => self.assertion(condition, pieces, values),
            _ => self.control(source),
        }
    }

    fn literal(&mut self, source: &hir::Expr) -> Flow<Value<'l>> {
        let ty = self.ty(source.1);
        let (part, is_complex) = if let Ty::Of(Family::Complex, part) = &ty { (&**part, true) } else { (&ty, false) };
        let prim = self.prim(part)?;
        let float =
            |single: f32, double: f64| Expr::float(if prim == Prim::F32 { single.into() } else { double }, prim);
        let value = match &*source.0 {
            H::Int(value) => Expr::int(*value, prim),
            H::Float(digits) => {
                float(digits.parse().map_err(|_| self.ill_typed())?, digits.parse().map_err(|_| self.ill_typed())?)
            }
            H::Builtin(name) => match &**name {
                "I" => return Ok(Value::pair(Expr::number(0, prim), Expr::number(1, prim))),
                "ZERO" => Expr::number(0, prim),
                "ONE" => Expr::number(1, prim),
                "MIN" if prim.is_int() => Expr::int(prim.range().0, prim),
                "MAX" if prim.is_int() => Expr::int(prim.range().1, prim),
                "MIN" => float(f32::MIN, f64::MIN),
                "MAX" => float(f32::MAX, f64::MAX),
                "EPSILON" => float(f32::EPSILON, f64::EPSILON),
                "MIN_POSITIVE" => float(f32::MIN_POSITIVE, f64::MIN_POSITIVE),
                "INFINITY" => Expr::float(f64::INFINITY, prim),
                "NEG_INFINITY" => Expr::float(f64::NEG_INFINITY, prim),
                "NAN" => Expr::float(f64::NAN, prim),
                name => float_constant(name)
                    .map(|(single, double)| float(single, double))
                    .ok_or_else(|| self.ill_typed())?,
            },
            _ => unreachable!("called on literals alone"),
        };
        Ok(if is_complex { Value::pair(value, Expr::number(0, prim)) } else { Value::Scalar(value) })
    }

    fn aggregate(&mut self, fields: &'l [(usize, hir::Expr)], base: Option<&'l hir::Expr>) -> Flow<Value<'l>> {
        let given = fields.iter().map(|(k, field)| Ok((*k, self.value(field)?))).collect::<Flow<Vec<_>>>()?;
        let mut all = match base.map(|base| self.value(base)).transpose()? {
            Some(Value::Fields(base)) => base,
            _ => vec![Value::UNIT; given.len()],
        };
        for (k, value) in given {
            *all.get_mut(k).ok_or_else(|| self.ill_typed())? = value;
        }
        Ok(Value::Fields(all))
    }

    fn open_range(
        &mut self,
        start: &'l Option<hir::Expr>,
        end: &'l Option<hir::Expr>,
        inclusive: bool,
    ) -> Flow<Value<'l>> {
        let mut bound = |bound: &'l Option<hir::Expr>| {
            bound.as_ref().map(|bound| self.scalar_value(bound).map(|bound| self.atom(bound))).transpose()
        };
        Ok(Value::OpenRange { start: bound(start)?, end: bound(end)?, inclusive })
    }

    pub(super) fn place(&mut self, source: &'l hir::Expr) -> Flow<Place<'l>> {
        self.within(source, |this| this.locate_place(source, false))
    }

    /// With `borrowed` set, a temporary is one that may be written.
    fn locate_place(&mut self, source: &'l hir::Expr, borrowed: bool) -> Flow<Place<'l>> {
        match &*source.0 {
            H::Ignore => Ok(Place::Ignored),
            H::Local(local) => self.frame().locals[*local].clone().ok_or_else(|| self.ill_typed()),
            H::Const(key) => self.constant(*key),
            H::Deref(reference) => self.value(reference).and_then(|reference| self.dereference(reference)),
            H::Field(base, k) => {
                self.within(base, |this| this.locate_place(base, borrowed)).and_then(|base| self.field(base, *k))
            }
            H::Index(base, index) => self.index(base, index),
            _ => {
                let (value, ty) = (self.evaluate(source)?, self.ty(source.1));
                let is_data = matches!(ty, Ty::Prim(_) | Ty::Array(..)) || self.fields(&ty).is_some();
                self.hold("", &ty, borrowed && is_data, value)
            }
        }
    }

    pub(super) fn dereference(&mut self, reference: Value<'l>) -> Flow<Place<'l>> {
        if let Value::Ref(place) = reference { Ok(*place) } else { Err(self.ill_typed()) }
    }

    pub(super) fn field(&mut self, base: Place<'l>, k: usize) -> Flow<Place<'l>> {
        match base {
            Place::Fields(mut fields) if k < fields.len() => Ok(fields.swap_remove(k)),
            Place::Value(Value::Fields(mut fields)) if k < fields.len() => Ok(Place::Value(fields.swap_remove(k))),
            _ => Err(self.ill_typed()),
        }
    }

    fn constant(&mut self, key: hir::Key) -> Flow<Place<'l>> {
        if let Some(known) = self.constants.get(&key) {
            return Ok(known.clone());
        }
        let Item::Const(constant) = &*self.library[&key] else { return Err(self.ill_typed()) };
        let before = self.block.len();
        let value = self.inline(constant, Vec::new(), Vec::new(), true)?;
        let place = self.hold(&constant.signature.name, &constant.signature.result, false, value)?;
        if self.block.len() == before {
            self.constants.insert(key, place.clone());
        }
        Ok(place)
    }

    pub(super) fn name_of(&self, access: &Access) -> String {
        match &*self.tables.buffers[access.buffer].name {
            "" => "an array".to_owned(),
            name => format!("`{name}`"),
        }
    }

    pub(super) fn checked_element(&mut self, slice: &Slice, k: Expr) -> Place<'l> {
        let (k, name) = (self.atom(k), self.name_of(&slice.first));
        let message = format!("index {{}} is out of bounds for {name}, of length {{}}");
        self.require(k.lt(&slice.length), &format!("index into {name}"), &message, &[&k, &slice.length]);
        self.element(slice, &k)
    }

    pub(super) fn checked_part(&mut self, slice: &Slice, start: Expr, end: Expr) -> Slice {
        let (start, end, name) = (self.atom(start), self.atom(end), self.name_of(&slice.first));
        let message = format!("range {{}}..{{}} is out of bounds for {name}, of length {{}}");
        self.require(
            start.le(&end).and(&end.le(&slice.length)),
            &format!("range of {name}"),
            &message,
            &[&start, &end, &slice.length],
        );
        slice.part(&start, self.atom(end.sub(&start)))
    }

    fn index(&mut self, base: &'l hir::Expr, index: &'l hir::Expr) -> Flow<Place<'l>> {
        let (base, inclusive) = (self.place(base)?, self.written_type(index.1).is(Family::RangeInclusive));
        let index = self.value(index)?;
        let Place::Slice(slice) = base else {
            let (Value::Matrix(matrix), Some((i, j))) = (self.read(&base)?, index.as_pair()) else {
                return Err(self.ill_typed());
            };
            let (i, j, name) = (self.atom(i), self.atom(j), self.name_of(&matrix.corner));
            let message = format!("index ({{}}, {{}}) is out of bounds for {name}, which is {{}} x {{}}");
            let inside = i.lt(&matrix.rows).and(&j.lt(&matrix.cols));
            self.require(inside, &format!("index into {name}"), &message, &[&i, &j, &matrix.rows, &matrix.cols]);
            return Ok(self.place_at(matrix.at(&i, &j)));
        };
        let (start, end, inclusive) = match (index.as_pair(), index) {
            (_, Value::Scalar(k)) => return Ok(self.checked_element(&slice, k)),
            (Some((start, end)), _) => (Some(start), Some(end), inclusive),
            (_, Value::OpenRange { start, end, inclusive }) => (start, end, inclusive),
            _ => return Err(self.ill_typed()),
        };
        let mut end = self.atom(end.unwrap_or_else(|| slice.length.clone()));
        if inclusive {
            self.checked_element(&slice, end.clone());
            end = end.advance(&Expr::index(1));
        }
        Ok(Place::Slice(self.checked_part(&slice, start.unwrap_or(Expr::index(0)), end)))
    }

    /// The right side comes first, and the parts of a tuple are assigned one by one.
    fn assign(&mut self, place: &'l hir::Expr, value: &'l hir::Expr) -> Flow<()> {
        let start = self.block.len();
        let value = self.value(value)?;
        self.assign_value(place, value, start)
    }

    fn assign_value(&mut self, source: &'l hir::Expr, value: Value<'l>, start: usize) -> Flow<()> {
        match (&*source.0, value) {
            (H::Fields(fields, _), Value::Fields(values)) => fields
                .iter()
                .zip(values)
                .try_for_each(|((_, field), value)| self.assign_value(field, value, usize::MAX)),
            (_, value) => {
                let place = self.place(source)?;
                self.store_or_accumulate(&place, value, start)
            }
        }
    }

    /// Stores `m = m.min(v)` and `s = s + v` as accumulations. The statements since `start` computed the value.
    fn store_or_accumulate(&mut self, place: &Place<'l>, value: Value<'l>, start: usize) -> Flow<()> {
        let recent = self.block.get(start..).unwrap_or_default();
        let may_store = |kind: &Kind| matches!(kind, Kind::Assign(Target::Memory(_), ..) | Kind::Call(_));
        let undisturbed = match place {
            Place::Var(var) => !assigned_vars(recent).contains(var),
            _ => assigned_vars(recent).is_empty() && !recent.iter().any(|stmt| stmt.contains(&may_store)),
        };
        match (place, value) {
            (Place::Var(_) | Place::Memory(_), Value::Scalar(ref value))
                if undisturbed
                    && let Node::Op(op, args) = &*value.node
                    && op.merger().is_some() =>
            {
                let target = self.target(place)?;
                let current = match &target {
                    Target::Var(var) => self.tables.read(*var),
                    Target::Memory(access) => Expr::load(access.clone(), value.ty),
                };
                let own = (0..if *op == Op::Sub { 1 } else { 2 })
                    .find(|&k| args[k].as_var().is_some() && same(recent, &args[k], &current));
                self.emit(match own {
                    Some(k) => Kind::Assign(target, Some(*op), args[1 - k].clone()),
                    None => Kind::Assign(target, None, value.clone()),
                });
                Ok(())
            }
            (_, value) => self.store(place, value),
        }
    }

    /// For primitives the right side comes first. Other types call a method, whose receiver does.
    fn update(&mut self, place: &'l hir::Expr, op: Binary, value: &'l hir::Expr) -> Flow<()> {
        let (place, value) = if let Ty::Prim(_) = self.written_type(place.1) {
            self.value(value).and_then(|value| Ok((self.place(place)?, value)))?
        } else {
            (self.place(place)?, self.value(value)?)
        };
        self.update_place(&place, op, value)
    }
}

/// Whether two expressions are equal, given what `recent`, which changes nothing, defines.
fn same(recent: &[crate::ir::Stmt], a: &Expr, b: &Expr) -> bool {
    let definition = |expr: &Expr| {
        let var = expr.as_var()?;
        recent.iter().find_map(|stmt| {
            if let Kind::Let(defined, value) = &stmt.kind
                && *defined == var
            {
                Some(value)
            } else {
                None
            }
        })
    };
    // Each read of a `mut` view has an alias of its own.
    let source = |buffer| {
        let binds = recent
            .iter()
            .rev()
            .filter_map(|stmt| if let Kind::Bind(alias, to) = stmt.kind { Some((alias, to)) } else { None });
        binds.fold(buffer, |buffer, (alias, to)| if alias == buffer { to } else { buffer })
    };
    let all = |a: Vec<&Expr>, b: Vec<&Expr>| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(recent, a, b));
    match (definition(a), definition(b), &*a.node, &*b.node) {
        _ if a == b => true,
        (Some(a), ..) => same(recent, a, b),
        (_, Some(b), ..) => same(recent, a, b),
        (.., Node::Op(p, x), Node::Op(q, y)) => p == q && a.ty == b.ty && all(x.iter().collect(), y.iter().collect()),
        (.., Node::Load(x), Node::Load(y)) => {
            source(x.buffer) == source(y.buffer) && x.is_same_field(y) && all(x.exprs().collect(), y.exprs().collect())
        }
        _ => false,
    }
}
