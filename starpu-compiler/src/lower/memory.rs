//! Places: making them, reading them and writing them.

use super::value::{Leaf, Place, Slice, Value};
use super::{Flow, Lower};
use crate::front::hir::{Family, Item, Ty};
use crate::ir::{Access, Buffer, BufferId, Expr, Kind, Layout, Parallelism, Space, Step, Struct, Target, VarId};
use crate::prim::Prim;

/// An array of up to this many scalars is copied as so many variables.
const SMALL: u64 = 16;
/// The most scalars in a table of constants.
const TABLE: usize = 8192;

fn joined(name: &str, field: &str) -> String {
    if name.is_empty() { String::new() } else { format!("{name}_{field}") }
}

impl<'l> Lower<'l> {
    pub(super) fn fields(&self, ty: &Ty) -> Option<(String, Vec<(String, Ty)>)> {
        let pair = |name: &str, first: &str, second: &str, ty: &Ty| {
            Some((name.into(), vec![(first.into(), ty.clone()), (second.into(), ty.clone())]))
        };
        match ty {
            Ty::Tuple(items) => Some((
                "tuple".into(),
                items.iter().enumerate().map(|(k, item)| (k.to_string(), item.clone())).collect(),
            )),
            Ty::Of(Family::Complex, part) => pair("complex", "re", "im", part),
            Ty::Of(Family::Range | Family::RangeInclusive, bound) => pair("range", "start", "end", bound),
            Ty::Named(key) if let Item::Struct { name, fields } = &*self.library[key] => {
                Some((name.clone(), fields.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn layout(&mut self, ty: &Ty) -> Flow<Layout> {
        match (ty, self.fields(ty)) {
            (Ty::Array(item, length @ 1..), _) => Ok(Layout::Array(Box::new(self.layout(item)?), *length)),
            (_, Some((name, fields))) if !fields.is_empty() => {
                let mut built = Struct { name, fields: Vec::new(), size: 0, align: 1 };
                for (name, ty) in fields {
                    let layout = self.layout(&ty)?;
                    let (size, align) = self.tables.measure(&layout);
                    let offset = built.size.min(1 << 62).next_multiple_of(align);
                    built.fields.push((name, layout, offset));
                    (built.size, built.align) = (offset.saturating_add(size), built.align.max(align));
                }
                built.size = built.size.min(1 << 62).next_multiple_of(built.align);
                let known = self.tables.structs.iter().position(|known| *known == built);
                Ok(Layout::Struct(known.unwrap_or_else(|| {
                    self.tables.structs.push(built);
                    self.tables.structs.len() - 1
                })))
            }
            _ => self.prim(ty).map(Layout::Scalar).map_err(|_| {
                self.refuse("an array in a codelet cannot hold references, views or empty values", "keep indices in it")
            }),
        }
    }

    /// What an access leads to, whatever its layout.
    pub(super) fn place_at(&self, access: Access) -> Place<'l> {
        let further = |step| Access { path: access.path.iter().cloned().chain([step]).collect(), ..access.clone() };
        match self.tables.layout_at(&access) {
            Layout::Scalar(_) => Place::Memory(access),
            Layout::Struct(id) => Place::Fields(
                (0..self.tables.structs[*id].fields.len()).map(|k| self.place_at(further(Step::Field(k)))).collect(),
            ),
            Layout::Array(_, length) => {
                Place::Slice(Slice { first: further(Step::Index(Expr::index(0))), length: Expr::index(*length) })
            }
        }
    }

    pub(super) fn element(&self, slice: &Slice, k: &Expr) -> Place<'l> {
        self.place_at(slice.at(k))
    }

    fn local_array(&mut self, name: &str, element: Layout, length: u64) -> Slice {
        let buffer = self.tables.buffer(name, element, Space::Local { length });
        self.emit(Kind::Array(buffer));
        Slice::whole(buffer, Expr::index(length))
    }

    pub(super) fn variable(&mut self, name: &str, ty: Prim) -> VarId {
        let var = self.tables.var(name, ty, true);
        self.emit(Kind::Declare(var));
        var
    }

    /// A new mutable place. One for a reference takes its shape from `example`.
    pub(super) fn allocate(&mut self, name: &str, ty: &Ty, example: Option<&Value<'l>>) -> Flow<Place<'l>> {
        if let Some((_, fields)) = self.fields(ty) {
            let example = |k| if let Some(Value::Fields(examples)) = example { examples.get(k) } else { None };
            let fields =
                fields.iter().enumerate().map(|(k, (field, ty))| self.allocate(&joined(name, field), ty, example(k)));
            return fields.collect::<Flow<_>>().map(Place::Fields);
        }
        match (ty, example) {
            (Ty::Array(item, length), _) => {
                self.layout(item).map(|element| Place::Slice(self.local_array(name, element, *length)))
            }
            (Ty::Prim(_) | Ty::Named(_), _) => self.prim(ty).map(|prim| Place::Var(self.variable(name, prim))),
            (_, None) => Err(self.refuse(
                "a reference in a codelet must get its value where it is declared",
                "write `let x = if .. { .. } else { .. };`",
            )),
            (_, Some(example)) => {
                let mut slot = example.clone();
                slot.leaves(&mut |leaf| match leaf {
                    Leaf::Expr(expr) => *expr = Expr::var(self.variable(&joined(name, "at"), expr.ty), expr.ty),
                    Leaf::Buffer(buffer) => *buffer = self.alias(name, *buffer),
                    Leaf::Shape(_) | Leaf::Static => {}
                });
                Ok(Place::Slot(slot))
            }
        }
    }

    fn alias(&mut self, name: &str, like: BufferId) -> BufferId {
        let Buffer { element, name: its_name, .. } = self.tables.buffers[like].clone();
        let alias = self.tables.buffer(if name.is_empty() { &its_name } else { name }, element, Space::Alias);
        self.emit(Kind::Array(alias));
        alias
    }

    /// A place that holds `value` from here on.
    pub(super) fn hold(&mut self, name: &str, ty: &Ty, mutable: bool, mut value: Value<'l>) -> Flow<Place<'l>> {
        match (&mut value, ty) {
            (Value::Fields(values), _) if let Some((_, fields)) = self.fields(ty) => {
                let fields = fields.iter().zip(std::mem::take(values));
                fields
                    .map(|((field, ty), value)| self.hold(&joined(name, field), ty, mutable, value))
                    .collect::<Flow<_>>()
                    .map(Place::Fields)
            }
            (_, Ty::Array(item, length)) => self
                .layout(item)
                .and_then(|element| self.hold_array(name, element, *length, mutable, value))
                .map(Place::Slice),
            (Value::Iter(_) | Value::Closure(..) | Value::OpenRange { .. }, _) => Ok(Place::Value(value)),
            _ if mutable => {
                let place = self.allocate(name, ty, Some(&value))?;
                self.store(&place, value).map(|()| place)
            }
            // A name for a variable that has none needs no second variable.
            (Value::Scalar(expr), _) if let Some(var) = expr.as_var() => {
                let own = &mut self.tables.vars[var].name;
                if own.is_empty() {
                    name.clone_into(own);
                }
                Ok(Place::Value(value))
            }
            (Value::Scalar(expr), _) if !name.is_empty() => {
                Ok(Place::Value(Value::Scalar(self.define(name, expr.clone()))))
            }
            _ => {
                value.leaves(&mut |leaf| {
                    if let Leaf::Expr(expr) = leaf {
                        *expr = self.atom(expr.clone())
                    }
                });
                Ok(Place::Value(value))
            }
        }
    }

    fn hold_array(&mut self, name: &str, element: Layout, length: u64, mutable: bool, value: Value<'l>) -> Flow<Slice> {
        if let Value::Stored(slice) = &value {
            let buffer = &mut self.tables.buffers[slice.first.buffer];
            if !buffer.space.is_constant() {
                buffer.name = name.to_owned();
                return Ok(slice.clone());
            } else if !mutable {
                return Ok(slice.clone());
            }
        }
        let mut leaves = Vec::new();
        if !mutable && length > 0 && value.scalars(TABLE, &mut leaves).is_some() && leaves.iter().all(Expr::is_literal)
        {
            return Ok(Slice::whole(
                self.tables.buffer(name, element, Space::Table { length, leaves }),
                Expr::index(length),
            ));
        }
        let slice = self.local_array(name, element, length);
        let (mut innermost, mut leaves) = (&value, Vec::new());
        while let Value::Repeat(item, _) = innermost {
            innermost = item;
        }
        if matches!(value, Value::Repeat(..))
            && innermost.scalars(4, &mut leaves).is_some()
            && leaves.iter().all(|leaf| *leaf == leaves[0])
        {
            self.emit(Kind::Fill(slice.first.buffer, leaves.remove(0)));
        } else {
            self.store(&Place::Slice(slice.clone()), value)?;
        }
        Ok(slice)
    }

    /// The position of a scalar among a table's, if its indices are literals.
    fn table_entry(&self, access: &Access) -> Option<Expr> {
        let Buffer { space: Space::Table { leaves, .. }, element, .. } = &self.tables.buffers[access.buffer] else {
            return None;
        };
        let (mut layout, mut at) =
            (element, (access.row.as_int()? as u64).checked_mul(self.tables.leaf_count(element))?);
        for step in &access.path {
            let next = self.tables.step(layout, step);
            at = at.checked_add(match (layout, step) {
                (Layout::Struct(id), Step::Field(k)) => {
                    self.tables.structs[*id].fields[..*k].iter().map(|field| self.tables.leaf_count(&field.1)).sum()
                }
                (_, Step::Index(index)) => (index.as_int()? as u64).checked_mul(self.tables.leaf_count(next))?,
                _ => return None,
            })?;
            layout = next;
        }
        leaves.get(at as usize).cloned()
    }

    pub(super) fn load(&mut self, access: &Access) -> Expr {
        let value =
            self.table_entry(access).unwrap_or_else(|| Expr::load(access.clone(), self.tables.scalar_at(access)));
        let value = self.define("", value);
        if let Some(limit) = self.tables.buffers[access.buffer].limit.clone() {
            self.assume(value.cast(limit.ty).lt(&limit));
        }
        value
    }

    pub(super) fn read(&mut self, place: &Place<'l>) -> Flow<Value<'l>> {
        Ok(match place {
            Place::Var(var) => Value::Scalar(self.define("", self.tables.read(*var))),
            Place::Memory(access) => Value::Scalar(self.load(access)),
            Place::Fields(fields) => Value::Fields(fields.iter().map(|field| self.read(field)).collect::<Flow<_>>()?),
            Place::Value(value) => value.clone(),
            Place::Slice(slice) => {
                let length = slice.length.as_int().ok_or_else(|| {
                    self.refuse("a slice cannot be used as a value in a codelet", "go through its elements")
                })? as u64;
                let element = self.tables.layout_at(&slice.first).clone();
                if self.tables.leaf_count(&element).saturating_mul(length) <= SMALL {
                    Value::Elements(
                        (0..length).map(|k| self.read(&self.element(slice, &Expr::index(k)))).collect::<Flow<_>>()?,
                    )
                } else if self.tables.buffers[slice.first.buffer].space.is_constant() {
                    Value::Stored(slice.clone())
                } else {
                    let copy = self.local_array("", element, length);
                    self.copy(&copy, slice)?;
                    Value::Stored(copy)
                }
            }
            Place::Slot(slot) => {
                let mut snapshot = slot.clone();
                snapshot.leaves(&mut |leaf| match leaf {
                    Leaf::Expr(expr) => *expr = self.define("", expr.clone()),
                    Leaf::Buffer(buffer) => {
                        let source = std::mem::replace(buffer, self.alias("", *buffer));
                        self.emit(Kind::Bind(*buffer, source));
                    }
                    Leaf::Shape(_) | Leaf::Static => {}
                });
                snapshot
            }
            Place::Ignored => return Err(self.ill_typed()),
        })
    }

    pub(super) fn target(&self, place: &Place<'l>) -> Flow<Target> {
        match place {
            Place::Var(var) => Ok(Target::Var(*var)),
            Place::Memory(access) if !self.tables.buffers[access.buffer].space.is_constant() => {
                Ok(Target::Memory(access.clone()))
            }
            _ => Err(self.ill_typed()),
        }
    }

    pub(super) fn store(&mut self, place: &Place<'l>, value: Value<'l>) -> Flow<()> {
        match (place, value) {
            (Place::Ignored, _) => Ok(()),
            (Place::Slot(slot), value) => self.rebind(slot.clone(), value),
            (Place::Fields(places), Value::Fields(values)) => {
                places.iter().zip(values).try_for_each(|(place, value)| self.store(place, value))
            }
            (Place::Slice(slice), Value::Elements(values)) => {
                (0..).zip(values).try_for_each(|(k, value)| self.store(&self.element(slice, &Expr::index(k)), value))
            }
            (Place::Slice(slice), Value::Repeat(value, _)) => self.fill(slice, *value),
            (Place::Slice(slice), Value::Stored(source)) => self.copy(slice, &source),
            (_, Value::Scalar(value)) => self.target(place).map(|target| self.emit(Kind::Assign(target, None, value))),
            (_, Value::Iter(_) | Value::Closure(..)) => Err(self.varies()),
            _ => Err(self.ill_typed()),
        }
    }

    fn varies(&self) -> super::Stop {
        let problem = "a codelet cannot choose between these at run time";
        self.refuse(problem, "choose between values, indices or slices of the same kind; not iterators, closures or references to variables")
    }

    fn rebind(&mut self, mut slot: Value<'l>, mut value: Value<'l>) -> Flow<()> {
        #[derive(PartialEq)]
        enum Shape {
            Scalar(Prim),
            Buffer(Layout),
            Mark(Option<usize>),
        }
        let [(shape, vars, aliases), (its_shape, values, buffers)] = [&mut slot, &mut value].map(|side| {
            let (mut shape, mut exprs, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
            side.leaves(&mut |leaf| match leaf {
                Leaf::Expr(expr) => {
                    shape.push(Shape::Scalar(expr.ty));
                    exprs.push(expr.clone());
                }
                Leaf::Buffer(buffer) => {
                    shape.push(Shape::Buffer(self.tables.buffers[*buffer].element.clone()));
                    buffers.push(*buffer);
                }
                Leaf::Shape(mark) => shape.push(Shape::Mark(Some(mark))),
                Leaf::Static => shape.push(Shape::Mark(None)),
            });
            (shape, exprs, buffers)
        });
        if shape != its_shape || shape.contains(&Shape::Mark(None)) {
            return Err(self.varies());
        }
        for (var, value) in vars.iter().filter_map(Expr::as_var).zip(values) {
            self.emit(Kind::Assign(Target::Var(var), None, value));
        }
        aliases.into_iter().zip(buffers).for_each(|(alias, buffer)| self.emit(Kind::Bind(alias, buffer)));
        Ok(())
    }

    pub(super) fn fill(&mut self, slice: &Slice, value: Value<'l>) -> Flow<()> {
        self.bulk(slice, |this, k| this.store(&this.element(slice, k), value))
    }

    pub(super) fn copy(&mut self, to: &Slice, from: &Slice) -> Flow<()> {
        self.bulk(to, |this, k| {
            this.read(&this.element(from, k)).and_then(|value| this.store(&this.element(to, k), value))
        })
    }

    /// A loop over a slice whose iterations are independent, and run in parallel where that can pay.
    fn bulk(&mut self, slice: &Slice, body: impl FnOnce(&mut Self, &Expr) -> Flow<()>) -> Flow<()> {
        let is_short = slice.length.as_int().is_some_and(|length| length <= 4096);
        let kind = match self.loops.last() {
            None if !is_short => Parallelism::Unchecked,
            Some(Parallelism::Groups) => Parallelism::Lanes,
            _ => return self.count_up("", Expr::index(0), slice.length.clone(), body),
        };
        self.parallel_loop(kind, true, vec![slice.length.clone()], |this, counters| body(this, &counters[0]))
    }
}
