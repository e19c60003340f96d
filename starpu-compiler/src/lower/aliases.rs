//! Removes the aliases that can only be one buffer, so that the race proof sees through them.

use std::collections::{BTreeSet, HashMap};

use crate::error::{Error, Result};
use crate::ir::{Block, BufferId, Kind, Space, Tables, each_stmt, rewrite};

pub(super) fn resolve(tables: &Tables, body: &mut Block) -> Result<()> {
    let mut binds = Vec::new();
    each_stmt(body, &mut |stmt| {
        if let Kind::Bind(alias, source) = stmt.kind {
            binds.push((alias, source))
        }
    });
    if binds.is_empty() {
        return Ok(());
    }
    let mut roots: HashMap<BufferId, BTreeSet<BufferId>> = HashMap::new();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &(alias, source) in &binds {
            let found = if tables.buffers[source].space == Space::Alias {
                roots.get(&source).cloned().unwrap_or_default()
            } else {
                [source].into()
            };
            let known = roots.entry(alias).or_default();
            changed |= !found.is_subset(known);
            known.extend(found);
        }
    }
    let mut same: HashMap<_, _> = roots
        .iter()
        .filter(|(_, roots)| roots.len() == 1)
        .filter_map(|(&alias, roots)| Some((alias, *roots.first()?)))
        .collect();
    find_snapshots(body, &binds, &mut same);

    let replace =
        |buffer| std::iter::successors(Some(buffer), |buffer| same.get(buffer).copied()).last().unwrap_or(buffer);
    rewrite(body, &mut |mut stmt, into| {
        if !matches!(stmt.kind, Kind::Array(alias) | Kind::Bind(alias, _) if same.contains_key(&alias)) {
            stmt.kind.map_buffers(&replace);
            into.push(stmt);
        }
    });
    refuse_in_loops(body, false)
}

/// Finds the aliases that are bound once, to one that is not bound again while they are in scope.
fn find_snapshots(block: &Block, binds: &[(BufferId, BufferId)], same: &mut HashMap<BufferId, BufferId>) {
    for (at, stmt) in block.iter().enumerate() {
        if let Kind::Bind(alias, source) = stmt.kind
            && at > 0
            && matches!(block[at - 1].kind, Kind::Array(declared) if declared == alias)
            && binds.iter().filter(|bind| bind.0 == alias).count() == 1
            && !block[at..]
                .iter()
                .any(|later| later.contains(&|kind| matches!(kind, Kind::Bind(bound, _) if *bound == source)))
        {
            same.entry(alias).or_insert(source);
        }
        stmt.kind.blocks().for_each(|inner| find_snapshots(inner, binds, same));
    }
}

fn refuse_in_loops(block: &Block, in_loop: bool) -> Result<()> {
    block.iter().try_for_each(|stmt| match &stmt.kind {
        Kind::Bind(..) if in_loop => {
            let problem = "which buffer a reference points into cannot be chosen inside a parallel loop";
            Err(Error::new(
                stmt.at.span,
                problem,
                "choose it before the loop, or read from each buffer in its own branch",
            ))
        }
        kind => {
            kind.blocks().try_for_each(|inner| refuse_in_loops(inner, in_loop || matches!(kind, Kind::Parallel(_))))
        }
    })
}
