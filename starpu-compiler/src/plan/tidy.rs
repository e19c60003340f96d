//! Removes dead code, and folds temporaries back into the expressions that use them.

use std::collections::HashMap;

use crate::ir::*;

/// An expression is not folded into another beyond this many nodes.
const READABLE: usize = 60;

/// Drops the variables and local arrays that nothing reads. Facts for the prover stay if `keep_facts` is set.
pub fn remove_dead_code(tables: &Tables, body: &mut Block, keep_facts: bool) {
    struct Live {
        vars: Vec<bool>,
        buffers: Vec<bool>,
        keep_facts: bool,
    }
    impl Live {
        fn needs(&self, kind: &Kind) -> bool {
            match kind {
                Kind::Let(var, _) | Kind::Declare(var) | Kind::Assign(Target::Var(var), ..) => self.vars[*var],
                Kind::Assign(Target::Memory(Access { buffer, .. }), ..) | Kind::Atomic(Access { buffer, .. }, ..) => {
                    self.buffers[*buffer]
                }
                Kind::Array(buffer) | Kind::Fill(buffer, _) => self.buffers[*buffer],
                Kind::Assume(_) => self.keep_facts,
                _ => true,
            }
        }
    }
    let buffers = tables.buffers.iter().map(|buffer| !matches!(buffer.space, Space::Local { .. })).collect();
    let (mut live, mut stmts) = (Live { vars: vec![false; tables.vars.len()], buffers, keep_facts }, Vec::new());
    each_stmt(body, &mut |stmt| stmts.push(&stmt.kind));
    // Backwards, one pass does for all but what a loop carries round.
    stmts.reverse();
    loop {
        let before = stmts.len();
        stmts.retain(|kind| {
            let is_needed = live.needs(kind);
            if is_needed {
                kind.each_read(&mut |var| live.vars[var] = true);
                kind.each_buffer(&mut |buffer, _| live.buffers[buffer] = true);
            }
            !is_needed
        });
        if stmts.len() == before {
            break;
        }
    }
    rewrite(body, &mut |mut stmt, into| {
        let is_empty = match &mut stmt.kind {
            Kind::Parallel(each) => {
                each.reductions.retain(|reduction| live.vars[reduction.0]);
                each.body.is_empty()
            }
            Kind::If(..) | Kind::Block(..) | Kind::For(_) => stmt.kind.blocks().all(Vec::is_empty),
            _ => false,
        };
        if live.needs(&stmt.kind) && !is_empty {
            into.push(stmt);
        }
    });
}

/// Puts each unnamed variable that is used once in the place of its use, where nothing changes in between.
/// Those that are never used go.
pub fn fold_temporaries(tables: &Tables, body: &mut Block, kept: &[VarId]) {
    let mut uses = HashMap::new();
    kept.iter().for_each(|var| _ = uses.insert(*var, 2));
    each_stmt(body, &mut |stmt| stmt.kind.each_read(&mut |var| *uses.entry(var).or_insert(0) += 1));
    drop_unused(body, &mut uses);
    fold_block(tables, body, &uses);
}

fn drop_unused(block: &mut Block, uses: &mut HashMap<VarId, u32>) {
    block.reverse();
    block.retain_mut(|stmt| {
        stmt.kind.blocks_mut().for_each(|inner| drop_unused(inner, uses));
        let is_unused = matches!(stmt.kind, Kind::Let(var, _) if uses.get(&var).is_none_or(|count| *count == 0));
        is_unused.then(|| stmt.kind.each_read(&mut |var| _ = uses.entry(var).and_modify(|count| *count -= 1)));
        !is_unused
    });
    block.reverse();
}

fn fold_block(tables: &Tables, block: &mut Block, uses: &HashMap<VarId, u32>) {
    let (mut done, mut open): (Vec<Option<Stmt>>, HashMap<VarId, usize>) = Default::default();
    for mut stmt in std::mem::take(block) {
        // A kernel's end and step are evaluated on every turn.
        let exprs = if matches!(stmt.kind, Kind::For(_) | Kind::Parallel(_) | Kind::Fill(..)) {
            Vec::new()
        } else {
            stmt.kind.exprs_mut()
        };
        for expr in exprs {
            if expr.any(|node| matches!(node, Node::Var(var) if open.contains_key(var))) {
                *expr = expr.map(&mut |expr| match expr.as_var().and_then(|var| done[open.remove(&var)?].take()) {
                    Some(Stmt { kind: Kind::Let(_, value), .. }) => value,
                    _ => expr,
                });
            }
        }
        stmt.kind.blocks_mut().for_each(|inner| fold_block(tables, inner, uses));
        match &stmt.kind {
            Kind::Let(var, value) => {
                if tables.vars[*var].name.is_empty() && uses.get(var) == Some(&1) && value.size() <= READABLE {
                    open.insert(*var, done.len());
                }
            }
            Kind::Check(..) | Kind::Declare(_) | Kind::Array(_) => {}
            Kind::If(_, failure, none)
                if none.is_empty() && matches!(failure.first(), Some(Stmt { kind: Kind::Fail(..), .. })) => {}
            _ => open.clear(),
        }
        done.push(Some(stmt));
    }
    block.extend(done.into_iter().flatten());
}
