//! Ways through statements.

use std::collections::BTreeSet;

use super::*;

/// Generates a method and its `mut` twin from one description.
macro_rules! both {
    (fn $blocks:ident, $exprs:ident, $iter:ident $(, $mutable:tt)?) => {
        /// The blocks directly inside.
        pub fn $blocks(&$($mutable)? self) -> impl Iterator<Item = &$($mutable)? Block> {
            let blocks = match self {
                Self::If(_, then, otherwise) => [Some(then), Some(otherwise)],
                Self::Block(_, body) | Self::Loop(body) => [Some(body), None],
                Self::For(each) => [Some(&$($mutable)? each.body), None],
                Self::Parallel(each) => [Some(&$($mutable)? each.body), None],
                _ => [None, None],
            };
            blocks.into_iter().flatten()
        }

        /// The expressions that the statement evaluates itself, once.
        pub fn $exprs(&$($mutable)? self) -> Vec<&$($mutable)? Expr> {
            match self {
                Self::Let(_, value) | Self::Fill(_, value) | Self::Assume(value) | Self::If(value, ..) => vec![value],
                Self::Assign(Target::Var(_), _, value) => vec![value],
                Self::Assign(Target::Memory(access), _, value) | Self::Atomic(access, _, value) => access.$exprs().chain([value]).collect(),
                Self::Check(condition, _, values) => [condition].into_iter().chain(values).collect(),
                Self::Fail(_, values) => values.$iter().collect(),
                Self::For(each) => {
                    let For { start, end, step, .. } = &$($mutable)? **each;
                    [start, end].into_iter().chain(step).collect()
                }
                Self::Parallel(each) => {
                    let Parallel { axes, in_order, .. } = &$($mutable)? **each;
                    axes.$iter().map(|(_, count)| count).chain([in_order]).collect()
                }
                Self::Call(call) => {
                    let Call { values, views, .. } = &$($mutable)? **call;
                    values.$iter().map(|(_, value)| value).chain(views.$iter().flat_map(|(_, shape)| shape)).collect()
                }
                Self::Launch(launch) => {
                    let Launch { counts, lanes, in_order, .. } = &$($mutable)? **launch;
                    counts.$iter().chain([lanes, in_order]).collect()
                }
                _ => Vec::new(),
            }
        }
    };
}

impl Kind {
    both!(fn blocks, exprs, iter);
    both!(fn blocks_mut, exprs_mut, iter_mut, mut);

    /// The variables that it brings into being.
    pub fn defines(&self) -> Vec<VarId> {
        match self {
            Self::Let(var, _) | Self::Declare(var) | Self::Fetch(var, _) => vec![*var],
            Self::For(each) => vec![each.var],
            Self::Parallel(each) => each.axes.iter().map(|axis| axis.0).collect(),
            Self::Launch(launch) => launch.blocks.into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Calls `visit` on each variable that the statement itself reads.
    pub fn each_read(&self, visit: &mut impl FnMut(VarId)) {
        self.exprs()
            .into_iter()
            .for_each(|expr| expr.each(&mut |expr| expr.as_var().into_iter().for_each(&mut *visit)));
    }

    /// The same, and on the variable that it assigns.
    pub fn each_mention(&self, visit: &mut impl FnMut(VarId)) {
        self.each_read(visit);
        if let Self::Assign(Target::Var(var), ..) = self {
            visit(*var);
        }
    }

    /// Calls `visit` on each load and store that the statement itself makes.
    pub fn each_access(&self, visit: &mut impl FnMut(&Access)) {
        for expr in self.exprs() {
            expr.each(&mut |expr| {
                if let Node::Load(access) = &*expr.node {
                    visit(access)
                }
            });
        }
        if let Self::Assign(Target::Memory(access), ..) | Self::Atomic(access, ..) = self {
            visit(access);
        }
    }

    /// Calls `visit` on each buffer that the statement itself uses, and says whether it may read it.
    pub fn each_buffer(&self, visit: &mut impl FnMut(BufferId, bool)) {
        for expr in self.exprs() {
            expr.each(&mut |expr| {
                if let Node::Load(access) = &*expr.node {
                    visit(access.buffer, true)
                }
            });
        }
        match self {
            Self::Assign(Target::Memory(access), op, _) | Self::Atomic(access, op, _) => {
                visit(access.buffer, op.is_some())
            }
            Self::Fill(buffer, _) => visit(*buffer, false),
            Self::Bind(alias, source) => {
                [(*alias, false), (*source, true)].into_iter().for_each(|(buffer, reads)| visit(buffer, reads))
            }
            Self::Call(call) => call.views.iter().for_each(|view| visit(view.0, true)),
            Self::Fetch(_, cell) => visit(*cell, true),
            _ => {}
        }
    }

    /// Replaces each buffer that the statement itself uses.
    pub fn map_buffers(&mut self, change: &impl Fn(BufferId) -> BufferId) {
        for expr in self.exprs_mut() {
            *expr = expr.map(&mut |expr| match &*expr.node {
                Node::Load(access) => Expr::load(Access { buffer: change(access.buffer), ..access.clone() }, expr.ty),
                _ => expr,
            });
        }
        match self {
            Self::Assign(Target::Memory(Access { buffer, .. }), ..) | Self::Bind(_, buffer) => {
                *buffer = change(*buffer)
            }
            Self::Call(call) => call.views.iter_mut().for_each(|view| view.0 = change(view.0)),
            _ => {}
        }
    }
}

impl Stmt {
    /// Whether this statement, or any inside it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Kind) -> bool) -> bool {
        test(&self.kind) || self.kind.blocks().flatten().any(|inner| inner.contains(test))
    }

    /// The labels outside it that it may jump to.
    pub fn exits(&self) -> BTreeSet<Label> {
        let (mut exits, mut inside) = (BTreeSet::new(), BTreeSet::new());
        each_stmt(std::slice::from_ref(self), &mut |stmt| match stmt.kind {
            Kind::Block(label, _) => _ = inside.insert(label),
            Kind::Break(label) if !inside.contains(&label) => _ = exits.insert(label),
            _ => {}
        });
        exits
    }
}

/// Calls `visit` on every statement, outer ones first.
pub fn each_stmt<'b>(block: &'b [Stmt], visit: &mut impl FnMut(&'b Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.kind.blocks().for_each(|inner| each_stmt(inner, visit));
    }
}

/// Replaces every statement, inner ones first, by what `change` pushes.
pub fn rewrite(block: &mut Block, change: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        stmt.kind.blocks_mut().for_each(|inner| rewrite(inner, change));
        change(stmt, block);
    }
}

/// Replaces each access for which `change` gives another.
pub fn map_accesses(block: &mut Block, change: &impl Fn(&Access) -> Option<Access>) {
    for stmt in block {
        for expr in stmt.kind.exprs_mut() {
            *expr = expr.map(&mut |expr| match &*expr.node {
                Node::Load(access) if let Some(other) = change(access) => Expr::load(other, expr.ty),
                _ => expr,
            });
        }
        if let Kind::Assign(Target::Memory(access), ..) | Kind::Atomic(access, ..) = &mut stmt.kind
            && let Some(other) = change(access)
        {
            *access = other;
        }
        stmt.kind.blocks_mut().for_each(|inner| map_accesses(inner, change));
    }
}

/// The variables from outside that a block assigns.
pub fn assigned_vars(block: &[Stmt]) -> BTreeSet<VarId> {
    let (mut assigned, mut own) = (BTreeSet::new(), BTreeSet::new());
    each_stmt(block, &mut |stmt| match stmt.kind {
        Kind::Declare(var) => _ = own.insert(var),
        Kind::Assign(Target::Var(var), ..) if !own.contains(&var) => _ = assigned.insert(var),
        _ => {}
    });
    assigned
}
