//! Branches, loops, jumps and assertions.

use super::value::{Leaf, Place, Value};
use super::{Flow, Lower, Stop};
use crate::front::hir::{self, Kind as H, Ty};
use crate::ir::{Block, Expr, For, Kind, Label, Node, Parallel, Parallelism};
use crate::limits::MESSAGE_VALUES;
use crate::prim::Prim;

/// Where several ways through the code meet, each with a value.
pub(super) struct Join<'l> {
    ty: Ty,
    exit: Label,
    /// Where `continue` goes, once one has been seen.
    next: Option<Label>,
    /// Made when the first value arrives, with the statements that declare it.
    result: Option<(Place<'l>, Block)>,
    is_jumped_to: bool,
}

/// Whether statements may run although their branch is not taken.
pub(super) fn is_speculable(block: &Block) -> bool {
    block.len() <= 8
        && block.iter().all(|stmt| matches!(&stmt.kind, Kind::Let(_, value) if !matches!(*value.node, Node::Load(_))))
}

impl<'l> Lower<'l> {
    pub(super) fn control(&mut self, source: &'l hir::Expr) -> Flow<Value<'l>> {
        let ty = self.ty(source.1);
        match &*source.0 {
            H::Labelled(label, body) => self.labelled(*label, ty, |this| this.value(body)),
            H::If(condition, then, otherwise) => self.branch(condition, then, otherwise, ty),
            H::Match(subject, arms) => self.choice(subject, arms, ty),
            H::Loop(label, body) => self.labelled(*label, ty, |this| {
                let (body, _) = this.apart(|this| this.iteration(*label, body))?;
                this.emit(Kind::Loop(body));
                Err(Stop::Diverged)
            }),
            H::For(label, pattern, items, body) => {
                let each =
                    |this: &mut Self, item| this.bind_value(pattern, item).and_then(|()| this.iteration(*label, body));
                let items = match self.value(items)? {
                    // Unrolled, a stencil's offsets are there for the prover to see.
                    Value::Elements(few) if few.len() <= 9 => {
                        return self.labelled(*label, ty, |this| {
                            few.into_iter().try_for_each(|item| each(this, item)).map(|()| Value::UNIT)
                        });
                    }
                    value => self.iterator(value, &self.ty(items.1))?,
                };
                self.labelled(*label, ty, |this| this.each_item(&items, each).map(|()| Value::UNIT))
            }
            H::Parallel { kind, label, pattern, axes, body } => self.labelled(*label, ty, |this| {
                this.parallel(*kind, axes, &mut |this, item| {
                    this.bind_value(pattern, item).and_then(|()| this.iteration(*label, body))
                })?;
                Ok(Value::UNIT)
            }),
            H::Break(label, value) => {
                let value = self.value(value)?;
                let mut join = self.frame().joins.remove(label).expect("a jump is inside its label");
                let jumped = self.jump(&mut join, value);
                self.frame().joins.insert(*label, join);
                jumped.and(Err(Stop::Diverged))
            }
            H::Continue(label) => {
                let fresh = self.tables.id();
                let next =
                    *self.frame().joins.get_mut(label).expect("a jump is inside its label").next.get_or_insert(fresh);
                self.emit(Kind::Break(next));
                Err(Stop::Diverged)
            }
            _ => Err(self.ill_typed()),
        }
    }

    fn join(&mut self, ty: Ty) -> Join<'l> {
        Join { ty, exit: self.tables.id(), next: None, result: None, is_jumped_to: false }
    }

    fn deliver(&mut self, join: &mut Join<'l>, value: Value<'l>) -> Flow<()> {
        if join.result.is_none() {
            let (declarations, place) = self.apart(|this| this.allocate("", &join.ty, Some(&value)))?;
            join.result = place.map(|place| (place, declarations));
        }
        self.store(&join.result.as_ref().expect("made above").0, value)
    }

    fn jump(&mut self, join: &mut Join<'l>, value: Value<'l>) -> Flow<()> {
        self.deliver(join, value)?;
        join.is_jumped_to = true;
        self.emit(Kind::Break(join.exit));
        Ok(())
    }

    /// Adds the delivery of a branch's value, if it has one, to the branch.
    fn finish_branch(&mut self, join: &mut Join<'l>, (mut block, value): (Block, Option<Value<'l>>)) -> Flow<Block> {
        if let Some(value) = value {
            block.append(&mut self.apart(|this| this.deliver(join, value))?.0);
        }
        Ok(block)
    }

    /// Emits the statement whose ways meet at `join`, and gives the value that arrives.
    fn meet(&mut self, join: Join<'l>, kind: Kind) -> Flow<Value<'l>> {
        let (place, declarations) = join.result.unzip();
        self.block.extend(declarations.into_iter().flatten());
        self.emit(kind);
        self.read(&place.ok_or(Stop::Diverged)?)
    }

    fn close(&mut self, mut join: Join<'l>, mut body: (Block, Option<Value<'l>>)) -> Flow<Value<'l>> {
        if !join.is_jumped_to {
            self.block.append(&mut body.0);
            return body.1.ok_or(Stop::Diverged);
        }
        let (body, exit) = (self.finish_branch(&mut join, body)?, join.exit);
        self.meet(join, Kind::Block(exit, body))
    }

    fn labelled(
        &mut self,
        label: hir::LabelId,
        ty: Ty,
        body: impl FnOnce(&mut Self) -> Flow<Value<'l>>,
    ) -> Flow<Value<'l>> {
        let join = self.join(ty);
        self.frame().joins.insert(label, join);
        let body = self.apart(body)?;
        let join = self.frame().joins.remove(&label).expect("inserted above");
        self.close(join, body)
    }

    /// One turn of a loop, which `continue` leaves.
    fn iteration(&mut self, label: hir::LabelId, body: &'l hir::Expr) -> Flow<()> {
        let (mut body, _) = self.apart(|this| this.value(body))?;
        match self.frame().joins.get_mut(&label).and_then(|join| join.next.take()) {
            Some(next) => self.emit(Kind::Block(next, body)),
            None => self.block.append(&mut body),
        }
        Ok(())
    }

    fn branch(
        &mut self,
        condition: &'l hir::Expr,
        then: &'l hir::Expr,
        otherwise: &'l hir::Expr,
        ty: Ty,
    ) -> Flow<Value<'l>> {
        let condition = self.scalar_value(condition)?;
        if condition.is_literal() {
            return self.value(if condition.is(1) { then } else { otherwise });
        }
        let (mut then, mut otherwise) =
            (self.apart(|this| this.value(then))?, self.apart(|this| this.value(otherwise))?);
        if let ((first, Some(a)), (second, Some(b))) = (&mut then, &mut otherwise)
            && is_speculable(first)
            && is_speculable(second)
            && is_flat(a)
            && is_flat(b)
        {
            self.block.append(first);
            self.block.append(second);
            let (condition, mut others) = (self.atom(condition), Vec::new());
            b.scalars(usize::MAX, &mut others);
            let mut others = others.iter();
            a.leaves(&mut |leaf| {
                if let (Leaf::Expr(expr), Some(other)) = (leaf, others.next()) {
                    *expr = condition.select(expr, other)
                }
            });
            return Ok(a.clone());
        }
        let mut join = self.join(ty);
        let (then, otherwise) = (self.finish_branch(&mut join, then)?, self.finish_branch(&mut join, otherwise)?);
        self.meet(join, Kind::If(condition, then, otherwise))
    }

    fn choice(
        &mut self,
        subject: &'l hir::Expr,
        arms: &'l [(hir::Pat, Option<hir::Expr>, hir::Expr)],
        ty: Ty,
    ) -> Flow<Value<'l>> {
        let (subject, mut join) = (self.place(subject)?, self.join(ty));
        // rustc has checked that the arms leave nothing out, so the last needs no test.
        let Some(((last_pattern, _, last), earlier)) = arms.split_last() else { return Err(Stop::Diverged) };
        let body = self.apart(|this| {
            for (pattern, guard, body) in earlier {
                let matches = this.test(pattern, &subject)?;
                this.when(matches, |this| {
                    this.bind(pattern, subject.clone())?;
                    let guard = guard.as_ref().map_or(Ok(Expr::truth(true)), |guard| this.scalar_value(guard))?;
                    this.when(guard, |this| {
                        this.value(body).and_then(|value| this.jump(&mut join, value)).and(Err(Stop::Diverged))
                    })
                })?;
            }
            this.bind(last_pattern, subject.clone()).and_then(|()| this.value(last))
        })?;
        self.close(join, body)
    }

    /// `if condition { body }`
    pub(super) fn when(&mut self, condition: Expr, body: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        if condition.is_literal() {
            return if condition.is(1) { body(self) } else { Ok(()) };
        }
        let (body, _) = self.apart(body)?;
        self.emit(Kind::If(condition, body, Vec::new()));
        Ok(())
    }

    /// `for name in start..end { body }`
    pub(super) fn count_up(
        &mut self,
        name: &str,
        start: Expr,
        end: Expr,
        body: impl FnOnce(&mut Self, &Expr) -> Flow<()>,
    ) -> Flow<()> {
        let (var, end) = (self.tables.var(name, start.ty, false), self.atom(end));
        let (body, _) = self.apart(|this| body(this, &this.tables.read(var)))?;
        self.emit(Kind::For(Box::new(For { var, start, end, step: None, body })));
        Ok(())
    }

    pub(super) fn parallel_loop(
        &mut self,
        kind: Parallelism,
        implicit: bool,
        counts: Vec<Expr>,
        body: impl FnOnce(&mut Self, &[Expr]) -> Flow<()>,
    ) -> Flow<()> {
        let axes: Vec<_> =
            counts.into_iter().map(|count| (self.tables.var("", Prim::Usize, false), self.atom(count))).collect();
        let counters: Vec<_> = axes.iter().map(|axis| self.tables.read(axis.0)).collect();
        let trusted = implicit || matches!(kind, Parallelism::Unchecked | Parallelism::UncheckedGroups);
        let kind = if kind == Parallelism::UncheckedGroups { Parallelism::Groups } else { kind };
        self.loops.push(kind);
        let body = self.apart(|this| body(this, &counters));
        self.loops.pop();
        let (reductions, per_lane, in_order) = (Vec::new(), Vec::new(), Expr::truth(false));
        self.emit(Kind::Parallel(Box::new(Parallel {
            kind,
            implicit,
            trusted,
            axes,
            body: body?.0,
            reductions,
            in_order,
            fallback: false,
            per_lane,
        })));
        Ok(())
    }

    fn parallel(
        &mut self,
        kind: Parallelism,
        axes: &'l [hir::Expr],
        body: &mut dyn FnMut(&mut Self, Value<'l>) -> Flow<()>,
    ) -> Flow<()> {
        use Parallelism::*;
        let is_nested = match (self.loops.last(), kind) {
            (None, Loop | Unchecked | Groups | UncheckedGroups) | (Some(Groups), Lanes) => false,
            (None, Lanes) if self.is_alone => false,
            (Some(Loop | Unchecked | Lanes), Loop | Unchecked) => true,
            (_, Lanes) => {
                return Err(self.refuse(
                    "a `lanes` loop belongs directly inside a `groups` loop",
                    "use `parallel`, or put `for g in groups(..)` round it",
                ));
            }
            (_, Groups | UncheckedGroups) => {
                return Err(self.refuse(
                    "a `groups` loop cannot be inside another parallel loop",
                    "give the outer loop more ranges",
                ));
            }
            (Some(Groups | UncheckedGroups), _) => {
                return Err(
                    self.refuse("the parallel loops inside a `groups` loop are `lanes` loops", "write `lanes` here")
                );
            }
        };
        let mut iterators = Vec::new();
        for axis in axes {
            let items = self.value(axis).and_then(|value| self.iterator(value, &self.ty(axis.1)))?;
            iterators.push(self.indexed(items, true)?);
        }
        let mut run = |this: &mut Self, counters: &[Expr]| {
            let mut items =
                iterators.iter().zip(counters).map(|(items, k)| this.item(items, k)).collect::<Flow<Vec<_>>>()?;
            body(this, if items.len() == 1 { items.remove(0) } else { Value::Fields(items) })
        };
        let counts: Vec<_> = iterators.iter().map(|items| items.count.clone()).collect();
        // One level of parallelism is enough, so an inner loop runs in order.
        if is_nested { self.nest(&counts, Vec::new(), &mut run) } else { self.parallel_loop(kind, false, counts, run) }
    }

    fn nest(
        &mut self,
        counts: &[Expr],
        outer: Vec<Expr>,
        body: &mut dyn FnMut(&mut Self, &[Expr]) -> Flow<()>,
    ) -> Flow<()> {
        let Some((count, inner)) = counts.split_last() else { return body(self, &outer) };
        self.count_up("", Expr::index(0), count.clone(), |this, k| {
            this.nest(inner, [k.clone()].into_iter().chain(outer).collect(), body)
        })
    }

    pub(super) fn assertion(
        &mut self,
        condition: &'l hir::Expr,
        pieces: &[String],
        sources: &'l [hir::Expr],
    ) -> Flow<Value<'l>> {
        let condition = self.scalar_value(condition)?;
        // The message's values are evaluated only on failure.
        let (mut steps, shown) = self.apart(|this| this.values(sources))?;
        let (mut text, mut values) = (vec![pieces[0].clone()], Vec::new());
        for (value, piece) in shown.iter().flatten().zip(&pieces[1..]) {
            let mut scalars = Vec::new();
            let fits = value.scalars(MESSAGE_VALUES - values.len(), &mut scalars).is_some();
            let (open, close) = if !fits {
                ("..", "")
            } else if scalars.len() == 1 {
                ("", "")
            } else {
                ("(", ")")
            };
            text.last_mut().expect("never empty").push_str(open);
            for (k, scalar) in scalars.iter().enumerate().filter(|_| fits) {
                values.push(scalar.clone());
                text.push(if k + 1 < scalars.len() { ", " } else { "" }.to_owned());
            }
            *text.last_mut().expect("never empty") += &format!("{close}{piece}");
        }
        let text: Vec<&str> = text.iter().map(String::as_str).collect();
        if is_speculable(&steps) {
            self.block.append(&mut steps);
            self.check(condition.clone(), "assertion", &text, values);
        } else {
            self.when(condition.not(), |this| {
                this.block.append(&mut steps);
                this.check(Expr::truth(false), "assertion", &text, values);
                Ok(())
            })?;
        }
        if condition.is(0) { Err(Stop::Diverged) } else { Ok(Value::UNIT) }
    }
}

/// Whether a value is scalars and tuples of them.
fn is_flat(value: &Value<'_>) -> bool {
    match value {
        Value::Fields(fields) => fields.iter().all(is_flat),
        other => matches!(other, Value::Scalar(_)),
    }
}
