//! Iterators. Each is a count and a way to get item `k`, so any chain of adaptors becomes one counted loop.

use super::value::{Place, Slice, Value};
use super::{Flow, Lower};
use crate::front::hir::{Binary, Family, Ty};
use crate::ir::{Expr, Kind, Label, Op, Target};
use crate::prim::Prim;

#[derive(Clone)]
pub(super) struct Iter<'l> {
    pub count: Expr,
    source: Source<'l>,
}

#[derive(Clone)]
enum Source<'l> {
    Range {
        start: Expr,
        end: Option<Expr>,
        inclusive: bool,
    },
    /// References to the elements.
    Elements(Slice),
    /// Sub-slices that start `step` apart. The last is shorter if `ragged`.
    Pieces {
        slice: Slice,
        size: Expr,
        step: Expr,
        ragged: bool,
    },
    /// Item `k` is the inner one's `first + k * step`, or `first - k` backwards.
    Reindex {
        inner: Box<Iter<'l>>,
        first: Expr,
        step: Option<Expr>,
    },
    Enumerate(Box<Iter<'l>>),
    Zip(Box<Iter<'l>>, Box<Iter<'l>>),
    Copied(Box<Iter<'l>>),
    Map(Box<Iter<'l>>, Value<'l>),
    /// Jumps to the label, which the loop provides, for an item that it drops.
    Filter(Box<Iter<'l>>, Value<'l>, Label),
}

impl<'l> Iter<'l> {
    fn inner(&self) -> impl Iterator<Item = &Self> {
        let inner = match &self.source {
            Source::Zip(a, b) => [Some(&**a), Some(&**b)],
            Source::Reindex { inner, .. }
            | Source::Enumerate(inner)
            | Source::Copied(inner)
            | Source::Map(inner, _)
            | Source::Filter(inner, ..) => [Some(&**inner), None],
            _ => [None, None],
        };
        inner.into_iter().flatten()
    }

    fn skip_label(&self) -> Option<Label> {
        if let Source::Filter(.., label) = self.source { Some(label) } else { self.inner().find_map(Self::skip_label) }
    }

    fn runs_code(&self) -> bool {
        matches!(self.source, Source::Map(..)) || self.inner().any(Self::runs_code)
    }

    fn wrap(self, source: impl FnOnce(Box<Self>) -> Source<'l>) -> Self {
        Self { count: self.count.clone(), source: source(Box::new(self)) }
    }
}

impl<'l> Lower<'l> {
    /// What a `for` loop makes of a value.
    pub(super) fn iterator(&mut self, value: Value<'l>, ty: &Ty) -> Flow<Iter<'l>> {
        let elements = |slice: Slice| Iter { count: slice.length.clone(), source: Source::Elements(slice) };
        match (value.as_pair(), value, ty) {
            (_, Value::Iter(items), _) => Ok(*items),
            (Some((start, end)), _, Ty::Of(family, _)) if start.ty.is_int() => {
                let (start, end, inclusive) = (self.atom(start), self.atom(end), *family == Family::RangeInclusive);
                let mut count = Expr::op(Op::Count, Prim::Usize, vec![start.clone(), end.clone()]);
                if inclusive {
                    // No loop gets through 2^64 turns, so one fewer does no harm.
                    count = start
                        .le(&end)
                        .select(&count.min(&Expr::index(u64::MAX - 1)).advance(&Expr::index(1)), &Expr::index(0));
                }
                Ok(Iter { count: self.atom(count), source: Source::Range { start, end: Some(end), inclusive } })
            }
            (_, Value::OpenRange { start: Some(start), .. }, _) => {
                Ok(Iter { count: Expr::index(u64::MAX), source: Source::Range { start, end: None, inclusive: false } })
            }
            (_, Value::Ref(place), Ty::Of(_, target)) => match *place {
                Place::Slice(slice) => Ok(elements(slice)),
                reference => self.read(&reference).and_then(|inner| self.iterator(inner, target)),
            },
            (_, array, Ty::Array(..)) => match self.hold("", ty, false, array)? {
                Place::Slice(slice) => Ok(elements(slice).wrap(Source::Copied)),
                _ => Err(self.ill_typed()),
            },
            _ => Err(self.ill_typed()),
        }
    }

    /// Requires that each number below the count has an item, and with `to_the_end` that the count is exact.
    pub(super) fn indexed(&mut self, items: Iter<'l>, to_the_end: bool) -> Flow<Iter<'l>> {
        if items.skip_label().is_some() {
            return Err(self.refuse(
                "this cannot follow `filter` in a codelet",
                "put it before the `filter`, or use a loop with `if`",
            ));
        } else if let Source::Range { start, end: Some(end), inclusive: true } = &items.source
            && start.ty.bytes() == 8
            && to_the_end
        {
            let (least, greatest) = start.ty.range();
            let fits = Expr::int(least, start.ty).lt(start).or(&end.lt(&Expr::int(greatest, end.ty)));
            self.require(fits, "length of a range", "the range {}..={} has 2^64 items", &[start, end]);
        }
        Ok(items)
    }

    pub(super) fn item(&mut self, items: &Iter<'l>, k: &Expr) -> Flow<Value<'l>> {
        Ok(match &items.source {
            Source::Range { start, end: None, .. } => Value::Scalar(start.add(&k.cast(start.ty))),
            Source::Range { start, end: Some(end), inclusive } => {
                let item = self.atom(start.advance(k));
                let below = |value: &Expr| if *inclusive { value.le(end) } else { value.lt(end) };
                self.assume(Expr::all([below(start), start.le(&item), below(&item)]));
                Value::Scalar(item)
            }
            Source::Elements(slice) => Value::reference(self.element(slice, k)),
            Source::Pieces { slice, size, step, ragged } => {
                let start = self.atom(Expr::index(0).nth(k, step));
                self.assume(if *ragged { start.lt(&slice.length) } else { start.advance(size).le(&slice.length) });
                Value::slice(
                    slice.part(
                        &start,
                        if *ragged { self.atom(size.min(&slice.length.sub(&start))) } else { size.clone() },
                    ),
                )
            }
            Source::Reindex { inner, first, step } => {
                let k = match step {
                    Some(step) => first.nth(k, step),
                    None => Expr::op(Op::NthBack, Prim::Usize, vec![first.clone(), k.clone(), Expr::index(1)]),
                };
                let k = self.atom(k);
                if !matches!(inner.source, Source::Range { .. }) {
                    self.assume(k.lt(&inner.count));
                }
                self.item(inner, &k)?
            }
            Source::Enumerate(inner) => Value::Fields(vec![Value::Scalar(k.clone()), self.item(inner, k)?]),
            Source::Zip(a, b) => Value::Fields(vec![self.item(a, k)?, self.item(b, k)?]),
            Source::Copied(inner) => {
                self.item(inner, k).and_then(|item| self.dereference(item)).and_then(|place| self.read(&place))?
            }
            Source::Map(inner, closure) => self.item(inner, k).and_then(|item| self.apply(closure, vec![item]))?,
            Source::Filter(inner, closure, skip) => {
                let item = self.item(inner, k)?;
                let keep = self
                    .apply(closure, vec![Value::reference(Place::Value(item.clone()))])
                    .and_then(|keep| self.scalar(keep))?;
                let jump = self.tables.stmt(self.at, Kind::Break(*skip));
                self.emit(Kind::If(keep.not(), vec![jump], Vec::new()));
                item
            }
        })
    }

    pub(super) fn each_item(
        &mut self,
        items: &Iter<'l>,
        body: impl FnOnce(&mut Self, Value<'l>) -> Flow<()>,
    ) -> Flow<()> {
        if let Source::Range { start, end: Some(end), inclusive: false } = &items.source {
            return self.count_up("", start.clone(), end.clone(), |this, item| body(this, Value::Scalar(item.clone())));
        }
        self.count_up("", Expr::index(0), items.count.clone(), |this, k| {
            let turn = |this: &mut Self| this.item(items, k).and_then(|item| body(this, item));
            let Some(skip) = items.skip_label() else { return turn(this) };
            // An iterator may be copied, so each loop over it gets a label of its own.
            let (label, (mut turn, _)) = (this.tables.id(), this.apart(turn)?);
            crate::ir::rewrite(&mut turn, &mut |mut stmt, into| {
                if let Kind::Break(target) = &mut stmt.kind
                    && *target == skip
                {
                    *target = label;
                }
                into.push(stmt);
            });
            this.emit(Kind::Block(label, turn));
            Ok(())
        })
    }

    /// `ceil(count / step)`
    fn steps(&mut self, count: &Expr, step: &Expr, what: &str) -> Expr {
        let (zero, one) = (Expr::index(0), Expr::index(1));
        self.require(zero.lt(step), &format!("size given to `{what}`"), &format!("`{what}` was given {{}}"), &[step]);
        self.atom(count.equals(&zero).select(&zero, &count.sub(&one).div(step).add(&one)))
    }

    /// `windows` and the kinds of `chunks`.
    pub(super) fn pieces(&mut self, slice: Slice, name: &str, size: Expr) -> Value<'l> {
        let (size, one) = (self.atom(size), Expr::index(1));
        let covering = self.steps(&slice.length, &size, name);
        let (count, step, ragged) = match name {
            "windows" => (Expr::op(Op::Count, Prim::Usize, vec![size.sub(&one), slice.length.clone()]), one, false),
            "chunks" | "chunks_mut" => (covering, size.clone(), true),
            _ => (slice.length.div(&size), size.clone(), false),
        };
        Value::Iter(Box::new(Iter { count: self.atom(count), source: Source::Pieces { slice, size, step, ragged } }))
    }

    /// A method of `Iterator`, given its other arguments, and the types of the last of those and of the result.
    pub(super) fn iterator_method(
        &mut self,
        name: &str,
        items: Iter<'l>,
        others: Vec<Value<'l>>,
        [argument, result]: [&Ty; 2],
    ) -> Flow<Value<'l>> {
        let mut others = others.into_iter();
        let mut next = || others.next().unwrap_or(Value::UNIT);
        let (zero, one) = (Expr::index(0), Expr::index(1));
        let items = if matches!(name, "rev" | "step_by" | "skip" | "take" | "enumerate" | "zip" | "len") {
            self.indexed(items, matches!(name, "rev" | "step_by" | "len"))?
        } else {
            items
        };
        if matches!(name, "step_by" | "skip") && items.runs_code() {
            return Err(
                self.refuse(format_args!("`{name}` cannot follow `map` in a codelet"), "put it before the `map`")
            );
        }
        let adapted = match name {
            "iter" | "iter_mut" | "into_iter" => items,
            "len" => return Ok(Value::Scalar(items.count)),
            "rev" => {
                let first = self.atom(items.count.sub(&one).unary(Op::Opaque));
                items.wrap(|inner| Source::Reindex { inner, first, step: None })
            }
            "step_by" | "skip" | "take" => {
                let n = self.scalar(next()).map(|n| self.atom(n))?;
                let (count, first, step) = match name {
                    "step_by" => (self.steps(&items.count, &n, name), zero, n),
                    "skip" => (Expr::op(Op::Count, Prim::Usize, vec![n.clone(), items.count.clone()]), n, one),
                    _ => (items.count.min(&n), zero, one),
                };
                Iter {
                    count: self.atom(count),
                    source: Source::Reindex { inner: Box::new(items), first, step: Some(step) },
                }
            }
            "zip" => {
                let other = self.iterator(next(), argument).and_then(|other| self.indexed(other, false))?;
                Iter {
                    count: self.atom(items.count.min(&other.count)),
                    source: Source::Zip(Box::new(items), Box::new(other)),
                }
            }
            "enumerate" => items.wrap(Source::Enumerate),
            "copied" | "cloned" => items.wrap(Source::Copied),
            "map" => items.wrap(|inner| Source::Map(inner, next())),
            "filter" => {
                let skip = items.skip_label().unwrap_or_else(|| self.tables.id());
                items.wrap(|inner| Source::Filter(inner, next(), skip))
            }
            _ => return self.consume(name, &items, [next(), next()], result),
        };
        Ok(Value::Iter(Box::new(adapted)))
    }

    fn consume(&mut self, name: &str, items: &Iter<'l>, [first, second]: [Value<'l>; 2], ty: &Ty) -> Flow<Value<'l>> {
        let start = match (name, ty) {
            ("fold", _) => first.clone(),
            ("for_each", _) => Value::UNIT,
            ("sum", Ty::Prim(prim)) => Value::Scalar(Op::Add.identity(*prim)),
            _ => self.convert(Expr::int(matches!(name, "product" | "all").into(), Prim::U8), ty)?,
        };
        let (total, done) = (self.hold("", ty, true, start)?, self.tables.id());
        let (mut body, _) = self.apart(|this| {
            this.each_item(items, |this, mut item| match name {
                "for_each" => this.apply(&first, vec![item]).map(drop),
                "fold" => this
                    .read(&total)
                    .and_then(|so_far| this.apply(&second, vec![so_far, item]))
                    .and_then(|next| this.store(&total, next)),
                "count" => this.update_place(&total, Binary::Add, Value::Scalar(Expr::index(1))),
                "any" | "all" => {
                    let (passes, &Place::Var(answer)) =
                        (this.apply(&first, vec![item]).and_then(|passes| this.scalar(passes))?, &total)
                    else {
                        return Err(this.ill_typed());
                    };
                    this.when(if name == "any" { passes } else { passes.not() }, |this| {
                        this.emit(Kind::Assign(Target::Var(answer), None, Expr::truth(name == "any")));
                        this.emit(Kind::Break(done));
                        Ok(())
                    })
                }
                _ => {
                    while let Value::Ref(place) = item {
                        item = this.read(&place)?;
                    }
                    this.update_place(&total, if name == "sum" { Binary::Add } else { Binary::Mul }, item)
                }
            })
        })?;
        if matches!(name, "any" | "all") {
            self.emit(Kind::Block(done, body))
        } else {
            self.block.append(&mut body)
        }
        self.read(&total)
    }
}
