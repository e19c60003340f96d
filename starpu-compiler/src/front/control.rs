//! Blocks, branches, loops and jumps.

use syn::spanned::Spanned;

use super::exprs::bare;
use super::hir::*;
use super::infer::{Class, Infer, Label};
use super::items::{Inner, hash, last_name};
use super::names;
use crate::error::{Error, Loc, Result};

impl<'s> Infer<'_, 's> {
    /// Gives `None` if `source` is none of these.
    pub(super) fn control(&mut self, source: &'s syn::Expr) -> Option<Result<Expr>> {
        use syn::Expr as E;
        Some(match source {
            E::Block(syn::ExprBlock { label: None, block, .. }) | E::Const(syn::ExprConst { block, .. }) => {
                self.block(block)
            }
            E::Block(labelled) => self.labelled_block(labelled),
            E::Unsafe(block)
                if let [syn::Stmt::Expr(E::ForLoop(only), _)] = &block.block.stmts[..]
                    && parallel_call(&only.expr).is_some() =>
            {
                self.for_loop(only)
            }
            E::If(branch) => self.branch(branch),
            E::Match(choice) => self.choice(choice),
            E::Loop(endless) => self.repeat_while(&endless.label, None, &endless.body, endless.loop_token.span.into()),
            E::While(repeat) => {
                self.repeat_while(&repeat.label, Some(&repeat.cond), &repeat.body, repeat.while_token.span.into())
            }
            E::ForLoop(each) => self.for_loop(each),
            E::Break(jump) => {
                self.target(&jump.label, source).and_then(|at| self.leave(at, jump.expr.as_deref(), source))
            }
            E::Return(jump) => self.leave(0, jump.expr.as_deref(), source),
            E::Continue(jump) => self.target(&jump.label, source).and_then(|at| {
                self.stay_in_parallel_loop(at + 1, source)?;
                Ok(self.node(Kind::Continue(self.labels[at].id), Ty::Never, jump.continue_token.span))
            }),
            _ => return None,
        })
    }

    pub(super) fn block(&mut self, block: &'s syn::Block) -> Result<Expr> {
        self.scoped(|this| {
            let items: Vec<_> = block.stmts.iter().filter_map(names::inner_item).collect();
            let (first, loc) = (this.cx.inner.len(), Loc::from(block.brace_token.span.open()));
            let visible = first + items.len();
            for (name, item) in items {
                let key = hash((this.cx.key, &name, this.cx.inner_items));
                this.cx.inner_items += 1;
                this.cx.inner.push(Inner { name, item, visible, key });
            }
            for at in first..visible {
                this.read_inner(at, &"")?;
            }
            let (mut exprs, mut diverges, mut has_value) = (Vec::new(), false, false);
            for stmt in block.stmts.iter().filter(|stmt| names::inner_item(stmt).is_none()) {
                let expr;
                (expr, has_value) = this.stmt(stmt)?;
                diverges |= this.ty(&expr) == Ty::Never;
                exprs.push(expr);
            }
            if !has_value {
                exprs.push(this.unit(loc));
            }
            let ty = if diverges && !has_value { Ty::Never } else { Ty::Var(exprs[exprs.len() - 1].1) };
            Ok(this.node(Kind::Block(exprs), ty, loc))
        })
    }

    /// A statement, and whether it would be the value of its block.
    fn stmt(&mut self, stmt: &'s syn::Stmt) -> Result<(Expr, bool)> {
        match stmt {
            syn::Stmt::Expr(expr, semicolon) => Ok((self.expr(expr)?, semicolon.is_none())),
            syn::Stmt::Macro(call) => Ok((self.macro_call(&call.mac)?, call.semi_token.is_none())),
            syn::Stmt::Item(item) => Err(Error::at(
                item,
                "only `fn` and `const` items can stand inside a codelet",
                "move it out; a type then needs `#[device]`",
            )),
            syn::Stmt::Local(local) => {
                if let Some((token, _)) = local.init.as_ref().and_then(|init| init.diverge.as_ref()) {
                    return Err(Error::at(token, "`let .. else` is not part of the codelet language", "use `match`"));
                }
                let ty = match &local.pat {
                    syn::Pat::Type(typed) => self.parse_type(&typed.ty)?,
                    _ => self.fresh(Class::Any),
                };
                let value = local.init.as_ref().map(|init| self.expr_as(&init.expr, &ty)).transpose()?;
                let pattern = self.pattern(&local.pat, &ty)?;
                Ok((self.node(Kind::Let(pattern, value), Ty::UNIT, local.let_token.span), false))
            }
        }
    }

    /// Reads `body` under a label. Returns the label, with the type that any `break` carries.
    fn under_label<T>(
        &mut self,
        name: &Option<syn::Label>,
        (is_loop, is_parallel): (bool, bool),
        body: impl FnOnce(&mut Self, LabelId) -> Result<T>,
    ) -> Result<(T, Label)> {
        let (id, name) = (self.label_count, name.as_ref().map(|label| label.name.ident.to_string()));
        self.label_count += 1;
        self.labels.push(Label { id, name, is_loop, is_parallel, value: None });
        let body = self.scoped(|this| body(this, id));
        let label = self.labels.pop().expect("pushed above");
        Ok((body?, label))
    }

    fn labelled_block(&mut self, source: &'s syn::ExprBlock) -> Result<Expr> {
        let (body, label) = self.under_label(&source.label, (false, false), |this, _| this.block(&source.block))?;
        let (ty, loc) = (label.value.unwrap_or(Ty::Var(body.1)), body.2);
        let body = self.coerce(body, &ty)?;
        Ok(self.node(Kind::Labelled(label.id, body), ty, loc))
    }

    /// Merges the type of one more branch into `ty`.
    fn join(&mut self, ty: &mut Ty, branch: Expr) -> Result<Expr> {
        if self.shallow(ty) == Ty::Never {
            *ty = Ty::Var(branch.1);
        }
        self.coerce(branch, ty)
    }

    fn branch(&mut self, source: &'s syn::ExprIf) -> Result<Expr> {
        let (condition, loc) = (self.expr_as(&source.cond, &Ty::BOOL)?, Loc::from(source.if_token.span));
        let then = self.block(&source.then_branch)?;
        let otherwise = match &source.else_branch {
            Some((_, otherwise)) => self.expr(otherwise)?,
            None => self.unit(loc),
        };
        let mut ty = Ty::Var(then.1);
        let otherwise = self.join(&mut ty, otherwise)?;
        Ok(self.node(Kind::If(condition, then, otherwise), ty, loc))
    }

    pub(super) fn choice(&mut self, source: &'s syn::ExprMatch) -> Result<Expr> {
        let (subject, mut ty, mut arms) = (self.expr(&source.expr)?, Ty::Never, Vec::new());
        for arm in &source.arms {
            let (pattern, guard) = match &arm.pat {
                syn::Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                plain => (plain, None),
            };
            arms.push(self.scoped(|this| -> Result<_> {
                let pattern = this.refutable_pattern(pattern, &Ty::Var(subject.1))?;
                let guard = guard.map(|guard| this.expr_as(guard, &Ty::BOOL)).transpose()?;
                let body = this.expr(&arm.body)?;
                Ok((pattern, guard, this.join(&mut ty, body)?))
            })?);
        }
        Ok(self.node(Kind::Match(subject, arms), ty, source.match_token.span))
    }

    fn repeat_while(
        &mut self,
        name: &Option<syn::Label>,
        condition: Option<&'s syn::Expr>,
        body: &'s syn::Block,
        loc: Loc,
    ) -> Result<Expr> {
        let (body, label) = self.under_label(name, (true, false), |this, id| {
            let Some(condition) = condition else { return this.block(body) };
            let condition = this.expr_as(condition, &Ty::BOOL)?;
            let (nothing, otherwise) = (this.unit(loc), this.unit(loc));
            let (stop, leave) =
                (this.node(Kind::Not(condition), Ty::BOOL, loc), this.node(Kind::Break(id, nothing), Ty::Never, loc));
            let steps = vec![this.node(Kind::If(stop, leave, otherwise), Ty::UNIT, loc), this.block(body)?];
            Ok(this.node(Kind::Block(steps), Ty::UNIT, loc))
        })?;
        let ty = if condition.is_some() { Ty::UNIT } else { label.value.unwrap_or(Ty::Never) };
        Ok(self.node(Kind::Loop(label.id, body), ty, loc))
    }

    fn for_loop(&mut self, source: &'s syn::ExprForLoop) -> Result<Expr> {
        let parallel = parallel_call(&source.expr)
            .filter(|(_, call)| !matches!(&*call.func, syn::Expr::Path(f) if self.local(&f.path).is_some()));
        let (mut axes, mut items) = (Vec::new(), Vec::new());
        let sources: Vec<&syn::Expr> = match parallel.map(|(_, call)| call.args.first().map(bare)) {
            None => vec![&source.expr],
            Some(Some(syn::Expr::Tuple(tuple))) if matches!(tuple.elems.len(), 2 | 3) => tuple.elems.iter().collect(),
            Some(only) => only.into_iter().collect(),
        };
        for axis in sources {
            let axis = self.expr(axis)?;
            if let (Some(_), Ty::Tuple(_)) = (parallel, self.ty(&axis)) {
                return Err(Error::new(
                    axis.2.span(),
                    "a parallel loop takes one range, or a tuple of two or three",
                    "write the ranges inside the call",
                ));
            }
            items.push(self.item_type(&axis)?);
            axes.push(axis);
        }
        let item = if items.len() == 1 { items.remove(0) } else { Ty::Tuple(items) };
        let ((pattern, body), label) = self.under_label(&source.label, (true, parallel.is_some()), |this, _| {
            Ok((this.pattern(&source.pat, &item)?, this.block(&source.body)?))
        })?;
        let kind = match parallel {
            Some((kind, _)) => {
                self.cx.witness.observe_parallel(&source.expr);
                Kind::Parallel { kind, label: label.id, pattern, axes, body }
            }
            None => Kind::For(label.id, pattern, axes.remove(0), body),
        };
        Ok(self.node(kind, Ty::UNIT, source.for_token.span))
    }

    /// The position in `labels` that a `break` or `continue` names.
    fn target(&self, name: &Option<syn::Lifetime>, jump: &syn::Expr) -> Result<usize> {
        let name = name.as_ref().map(|name| name.ident.to_string());
        let at = self.labels.iter().rposition(|label| if name.is_some() { label.name == name } else { label.is_loop });
        at.ok_or_else(|| Error::rustcs(jump.span(), "this jump has no target"))
    }

    fn stay_in_parallel_loop(&self, from: usize, jump: &syn::Expr) -> Result<()> {
        if self.labels[from..].iter().any(|label| label.is_parallel) {
            let help = "use `continue` to end this iteration, and set a flag such as `found = true` for the code after the loop";
            return Err(Error::at(jump, "this cannot leave a parallel loop, whose iterations run at once", help));
        }
        Ok(())
    }

    fn leave(&mut self, at: usize, value: Option<&'s syn::Expr>, jump: &syn::Expr) -> Result<Expr> {
        self.stay_in_parallel_loop(at, jump)?;
        let loc = Loc::from(jump.span());
        let value = match value {
            Some(value) => self.expr(value)?,
            None => self.unit(loc),
        };
        let mut ty = self.labels[at].value.clone().unwrap_or(Ty::Never);
        let value = self.join(&mut ty, value)?;
        self.labels[at].value = Some(ty);
        Ok(self.node(Kind::Break(self.labels[at].id, value), Ty::Never, loc))
    }
}

fn parallel_call(source: &syn::Expr) -> Option<(Parallelism, &syn::ExprCall)> {
    match bare(source) {
        syn::Expr::Unsafe(block) if let [syn::Stmt::Expr(only, None)] = &block.block.stmts[..] => parallel_call(only),
        syn::Expr::Call(call) if let syn::Expr::Path(function) = &*call.func => {
            Some((names::parallelism(&last_name(&function.path))?, call))
        }
        _ => None,
    }
}
