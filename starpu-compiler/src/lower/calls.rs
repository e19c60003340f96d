//! Calls: of `#[device]` functions, closures, methods and other codelets.

use super::value::{Csr, Matrix, Place, Slice, Value};
use super::{Flow, Frame, Lower};
use crate::front::hir::{self, Bound, Family, Function, Item, Key, Signature, Ty};
use crate::front::methods::{self, Receiver};
use crate::ir::{Access, BufferId, Call, Expr, Kind, Op};
use crate::prim::Prim;

/// The methods that are operations of the IR under their own names.
const MATH: &str = "abs sqrt floor ceil round round_ties_even trunc cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan \
                    sinh cosh tanh asinh acosh atanh copysign hypot atan2 powf mul_add count_ones leading_zeros trailing_zeros";

impl<'l> Lower<'l> {
    /// With `has_source` off, failures are reported at the call.
    pub(super) fn inline(
        &mut self,
        function: &'l Function,
        generics: Vec<Ty>,
        args: Vec<Value<'l>>,
        has_source: bool,
    ) -> Flow<Value<'l>> {
        let file = has_source.then(|| self.file(&function.file));
        self.frames.push(Frame {
            function,
            generics,
            locals: vec![None; function.locals.len()],
            joins: Default::default(),
            file,
        });
        let result = self.apply(&Value::Closure(&function.patterns, &function.body), args);
        self.frames.pop();
        result
    }

    pub(super) fn file(&mut self, name: &str) -> usize {
        self.tables.files.iter().position(|known| known == name).unwrap_or_else(|| {
            self.tables.files.push(name.to_owned());
            self.tables.files.len() - 1
        })
    }

    pub(super) fn apply(&mut self, closure: &Value<'l>, args: Vec<Value<'l>>) -> Flow<Value<'l>> {
        let Value::Closure(patterns, body) = closure else { return Err(self.ill_typed()) };
        patterns.iter().zip(args).try_for_each(|(pattern, arg)| self.bind_value(pattern, arg))?;
        self.value(body)
    }

    pub(super) fn call(&mut self, key: Key, generics: &[hir::TyId], sources: &'l [hir::Expr]) -> Flow<Value<'l>> {
        let (generics, args): (Vec<_>, _) = (generics.iter().map(|&ty| self.ty(ty)).collect(), self.values(sources)?);
        match &*self.library[&key] {
            Item::Function(function) => self.inline(function, generics, args, true),
            Item::Codelet { signature, .. } => {
                self.call_codelet(key, signature, &generics, sources.iter().map(|arg| arg.1).zip(args))
            }
            _ => Err(self.ill_typed()),
        }
    }

    pub(super) fn method(&mut self, name: &str, sources: &'l [hir::Expr], result: hir::TyId) -> Flow<Value<'l>> {
        let (mut args, result) = (self.values(sources)?, self.ty(result));
        let (first, last) = (self.ty(sources[0].1), self.ty(sources[sources.len() - 1].1));
        let is_number = |ty: &Ty| matches!(ty, Ty::Prim(_) | Ty::Of(Family::Complex, _));
        match (name, args.remove(0)) {
            ("from" | "into" | "from_f64", Value::Scalar(value)) => self.convert(value, &result),
            (_, receiver) if is_number(&first) => {
                self.numeric(name, [receiver].into_iter().chain(args).collect(), &result)
            }
            ("exchange" | "replace", Value::Ref(place)) => {
                let (old, other) = (self.read(&place)?, args.remove(0));
                if name == "replace" {
                    return self.store(&place, other).map(|()| old);
                }
                self.dereference(other).and_then(|other| self.exchange(&place, old, &other))
            }
            (_, Value::Ref(ref place))
                if let Place::Slice(slice) = &**place
                    && !matches!(name, "iter" | "iter_mut" | "into_iter") =>
            {
                self.slice_method(name, slice.clone(), args, &result)
            }
            (_, Value::Matrix(matrix)) => self.matrix_method(name, matrix, args),
            (_, Value::Csr(csr)) => self.csr_method(name, *csr, args),
            ("contains" | "is_empty", range) if let Some((start, end)) = range.as_pair() => {
                let below = |value: &Expr| if first.is(Family::Range) { value.lt(&end) } else { value.le(&end) };
                let Some(value) = args.pop() else { return Ok(Value::Scalar(below(&start).not())) };
                let value =
                    self.dereference(value).and_then(|place| self.read(&place)).and_then(|value| self.scalar(value))?;
                Ok(Value::Scalar(start.le(&value).and(&below(&value))))
            }
            (_, items) => {
                self.iterator(items, &first).and_then(|items| self.iterator_method(name, items, args, [&last, &result]))
            }
        }
    }

    /// Finishes a swap, of which one side has been read.
    fn exchange(&mut self, place: &Place<'l>, old: Value<'l>, other: &Place<'l>) -> Flow<Value<'l>> {
        let new = self.read(other)?;
        self.store(place, new).and_then(|()| self.store(other, old)).map(|()| Value::UNIT)
    }

    fn numeric(&mut self, name: &str, args: Vec<Value<'l>>, result: &Ty) -> Flow<Value<'l>> {
        let mut scalars = Vec::new();
        args.iter().try_for_each(|arg| arg.scalars(8, &mut scalars)).ok_or_else(|| self.ill_typed())?;
        let prim = scalars[0].ty;
        let is_complex = matches!(args[0], Value::Fields(_)) || result.is(Family::Complex);
        if let ("powi" | "pow" | "wrapping_pow", [base, exponent]) = (name, &scalars[..])
            && let Some(exponent) = exponent.as_int()
        {
            return Ok(Value::Scalar(self.power(base.clone(), exponent)));
        }
        let key = (name.to_owned(), prim, is_complex);
        if !self.instances.contains_key(&key)
            && let Some(instance) =
                methods::instance(if is_complex { Receiver::Complex } else { Receiver::of(prim) }, name, prim)
        {
            self.instances.insert(key.clone(), self.methods.alloc(instance?));
        }
        let op = match (self.instances.get(&key), name) {
            (Some(instance), _) => return self.inline(instance, Vec::new(), args, false),
            (_, "min") => Op::Min,
            (_, "max") => Op::Max,
            (_, "to_bits" | "from_bits") => Op::Bits,
            _ => Op::Math(MATH.split(' ').find(|known| *known == name).ok_or_else(|| self.ill_typed())?),
        };
        Ok(Value::Scalar(Expr::op(op, self.prim(result)?, scalars)))
    }

    fn slice_method(&mut self, name: &str, slice: Slice, mut args: Vec<Value<'l>>, result: &Ty) -> Flow<Value<'l>> {
        let (zero, length) = (Expr::index(0), slice.length.clone());
        match (name, args.pop(), args.pop()) {
            ("len", ..) => Ok(Value::Scalar(length)),
            ("is_empty", ..) => Ok(Value::Scalar(length.equals(&zero))),
            ("as_slice" | "as_mut_slice", ..) => Ok(Value::slice(slice)),
            ("fill", Some(value), _) => self.fill(&slice, value).map(|()| Value::UNIT),
            ("copy_from_slice", Some(Value::Ref(ref source)), _) if let Place::Slice(source) = &**source => {
                let message = "`copy_from_slice` from a length of {} to a length of {}";
                self.require(source.length.equals(&length), "lengths of a copy", message, &[&source.length, &length]);
                self.copy(&slice, source).map(|()| Value::UNIT)
            }
            ("swap", Some(Value::Scalar(j)), Some(Value::Scalar(i))) => {
                let (a, b) = (self.checked_element(&slice, i), self.checked_element(&slice, j));
                self.read(&a).and_then(|old| self.exchange(&a, old, &b))
            }
            ("reverse", ..) => {
                let swap = |this: &mut Self, k: &Expr| {
                    let (a, b) = (this.element(&slice, k), this.element(&slice, &length.sub(&Expr::index(1)).sub(k)));
                    this.read(&a).and_then(|old| this.exchange(&a, old, &b)).map(drop)
                };
                self.count_up("", zero, length.div(&Expr::index(2)), swap).map(|()| Value::UNIT)
            }
            ("split_at" | "split_at_mut", Some(Value::Scalar(middle)), _) => {
                let front = self.checked_part(&slice, zero, middle);
                let back = slice.part(&front.length, self.atom(length.sub(&front.length)));
                Ok(Value::Fields(vec![Value::slice(front), Value::slice(back)]))
            }
            ("map", Some(closure), _) => {
                let mapped = self.allocate("", result, None)?;
                let Place::Slice(to) = &mapped else { return Err(self.ill_typed()) };
                self.count_up("", zero, length, |this, k| {
                    let item = this.read(&this.element(&slice, k)).and_then(|item| this.apply(&closure, vec![item]))?;
                    this.store(&this.element(to, k), item)
                })?;
                self.read(&mapped)
            }
            (_, Some(Value::Scalar(size)), _) => Ok(self.pieces(slice, name, size)),
            _ => Err(self.ill_typed()),
        }
    }

    fn matrix_method(&mut self, name: &str, matrix: Matrix, args: Vec<Value<'l>>) -> Flow<Value<'l>> {
        let (Matrix { rows, cols, .. }, what) = (matrix.clone(), self.name_of(&matrix.corner));
        Ok(match (name, &args[..]) {
            ("rows", _) => Value::Scalar(rows),
            ("cols", _) => Value::Scalar(cols),
            ("ld", _) => Value::Scalar(matrix.ld()),
            ("view" | "view_mut", _) => Value::Matrix(matrix),
            (_, [Value::Scalar(j)]) => {
                let (j, message) =
                    (self.atom(j.clone()), format!("column {{}} is out of bounds for {what}, which is {{}} x {{}}"));
                self.require(j.lt(&cols), &format!("column of {what}"), &message, &[&j, &rows, &cols]);
                Value::slice(Slice { first: matrix.at(&Expr::index(0), &j), length: rows })
            }
            (_, [down, across])
                if let (Some((top, bottom)), Some((left, right))) = (down.as_pair(), across.as_pair()) =>
            {
                let [top, bottom, left, right] = [top, bottom, left, right].map(|edge| self.atom(edge));
                let inside = Expr::all([top.le(&bottom), bottom.le(&rows), left.le(&right), right.le(&cols)]);
                let message =
                    format!("block ({{}}..{{}}, {{}}..{{}}) is out of bounds for {what}, which is {{}} x {{}}");
                self.require(
                    inside,
                    &format!("block of {what}"),
                    &message,
                    &[&top, &bottom, &left, &right, &rows, &cols],
                );
                Value::Matrix(Matrix {
                    corner: matrix.at(&top, &left),
                    rows: self.atom(bottom.sub(&top)),
                    cols: self.atom(right.sub(&left)),
                })
            }
            _ => return Err(self.ill_typed()),
        })
    }

    fn csr_method(&mut self, name: &str, csr: Csr, args: Vec<Value<'l>>) -> Flow<Value<'l>> {
        Ok(match (name, &args[..]) {
            ("rows", _) => Value::Scalar(csr.row_ptr.length),
            ("cols", _) => Value::Scalar(csr.cols),
            ("columns", _) => Value::slice(csr.columns),
            ("values", _) => Value::slice(csr.values),
            ("view", _) => Value::Csr(Box::new(csr)),
            (_, [Value::Scalar(i)]) => {
                let (i, rows, what) = (self.atom(i.clone()), &csr.row_ptr.length, self.name_of(&csr.values.first));
                self.require(i.lt(rows), &format!("row of {what}"), "row {} is out of bounds for {} rows", &[&i, rows]);
                let [start, end] = [i.clone(), i.advance(&Expr::index(1))].map(|row| {
                    let pointer = self.load(&csr.row_ptr.at(&row)).cast(Prim::Usize);
                    self.atom(pointer.sub(&csr.first_entry).unary(Op::Opaque))
                });
                // A CSR's structure was validated, and cannot change.
                self.assume(Expr::all([start.le(&end), end.le(&csr.values.length), end.le(&csr.columns.length)]));
                Value::pair(start, end)
            }
            _ => return Err(self.ill_typed()),
        })
    }

    fn call_codelet(
        &mut self,
        key: Key,
        signature: &Signature,
        generics: &[Ty],
        args: impl Iterator<Item = (hir::TyId, Value<'l>)>,
    ) -> Flow<Value<'l>> {
        if self.is_alone {
            return Err(self.refuse(
                format_args!("a `#[device]` function cannot call the codelet `{}`", signature.name),
                "make the caller a codelet too",
            ));
        } else if !self.loops.is_empty() {
            let help = "move the call out of the loop, or make what it does a `#[device]` function";
            return Err(self.refuse(
                format_args!("the codelet `{}` cannot be called inside a parallel loop", signature.name),
                help,
            ));
        }
        let position = |(bound, ty): (&Bound, &Ty)| {
            bound.types().iter().position(|known| known == ty).map(|at| (at, bound.types().len()))
        };
        let variant = signature
            .generics
            .iter()
            .zip(generics)
            .try_fold(0, |variant, generic| position(generic).map(|(at, of)| variant * of + at));
        let callee = self.tables.callees.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.tables.callees.push(key);
            self.tables.callees.len() - 1
        });
        let mut call = Call {
            callee: (callee, variant.ok_or_else(|| self.ill_typed())?),
            values: Vec::new(),
            value_bytes: 0,
            views: Vec::new(),
        };
        let (zero, one) = (Expr::index(0), Expr::index(1));
        for ((ty, arg), param) in args.zip(&signature.params) {
            let vector = |this: &Self, slice: &Slice, extra, tag: &Expr| {
                this.view(&slice.first, [slice.length.add(extra), one.clone(), zero.clone(), tag.clone()])
            };
            let is_data = |ty: &Ty| matches!(ty, Ty::Of(Family::Ref | Family::Matrix | Family::Csr, _));
            if is_data(param) != is_data(&self.ty(ty)) {
                return Err(self.refuse(
                    format_args!("`{}` takes a borrow by value, which a codelet cannot pass", signature.name),
                    "have it take `&[T]` or `&T`",
                ));
            }
            match arg {
                Value::Ref(place) => call.views.push(match (&*place, param.peeled()) {
                    (Place::Slice(slice), Ty::Of(Family::Slice, _)) => vector(self, slice, &zero, &zero),
                    _ => {
                        let help = "pass an element of an array, as in `&mut cell[0]`";
                        let first = first_scalar(&place)
                            .ok_or_else(|| self.refuse("a local variable cannot be lent to another codelet", help))?;
                        self.view(first, [one.clone(), one.clone(), one.clone(), zero.clone()])
                    }
                }),
                Value::Matrix(matrix) => call.views.push(
                    self.view(&matrix.corner, [matrix.rows.clone(), matrix.cols.clone(), matrix.ld(), zero.clone()]),
                ),
                Value::Csr(csr) => {
                    let parts = [
                        (&csr.row_ptr, &one, &csr.memo),
                        (&csr.columns, &zero, &csr.cols),
                        (&csr.values, &zero, &csr.first_entry),
                    ];
                    call.views.extend(parts.map(|(slice, extra, tag)| vector(self, slice, extra, tag)));
                }
                value => self.pack(&mut call, value, &self.ty(ty))?,
            }
        }
        self.emit(Kind::Call(Box::new(call)));
        Ok(Value::UNIT)
    }

    fn view(&self, first: &Access, [rows, cols, ld, tag]: [Expr; 4]) -> (BufferId, [Expr; 5]) {
        let ld = if ld.is(0) { rows.clone() } else { ld };
        (first.buffer, [self.tables.offset(first, 1), rows, cols, ld, tag])
    }

    /// Adds a by-value argument, laid out as the runtime's `Pack` has it.
    fn pack(&mut self, call: &mut Call, value: Value<'l>, ty: &Ty) -> Flow<()> {
        let (layout, mut scalars, mut offsets) = (self.layout(ty)?, Vec::new(), Vec::new());
        if matches!(ty, Ty::Tuple(_) | Ty::Of(Family::Range | Family::RangeInclusive, _))
            || value.scalars(256, &mut scalars).is_none()
        {
            return Err(self
                .refuse("this cannot be passed by value to another codelet", "pass a slice, or the parts one by one"));
        }
        self.tables.offsets(&layout, call.value_bytes, &mut offsets);
        call.values.extend(offsets.into_iter().zip(scalars));
        call.value_bytes += self.tables.measure(&layout).0.next_multiple_of(8);
        Ok(())
    }
}

/// The access that is at the start of a place in memory.
fn first_scalar<'p>(place: &'p Place<'_>) -> Option<&'p Access> {
    match place {
        Place::Memory(access) | Place::Slice(Slice { first: access, .. }) => Some(access),
        Place::Fields(fields) => first_scalar(fields.first()?),
        _ => None,
    }
}
