//! Runs the iterations of a CPU loop side by side, in vector lanes.
//!
//! Stable Rust has no portable vectors, but LLVM vectorizes any short loop with no inner loop, no exit and no doubt
//! about aliasing. So a body is cut into such *lane loops*, each over the same block of iterations. What is the same
//! for all lanes, inner loops above all, stands between them, and the lanes' own variables cross in arrays.
//!
//! `survey` finds what varies, `prepare` rewrites what would not vectorize, `gain` decides, and `fission` cuts.

mod crossing;
mod fission;
mod gain;
mod prepare;
mod survey;

use std::collections::HashMap;

use survey::Survey;

use super::tidy;
use crate::ir::*;
use crate::prim::Prim;

/// The most lanes in a block: several vectors, which hide each other's latency.
const WIDEST: u64 = 64;

/// How a parallel loop runs on the CPU.
pub struct Plan {
    /// How many times faster than scalar code it is expected to be.
    pub gain: f64,
    /// `None` if the loop is left as it is, for LLVM or for scalar code.
    pub sweep: Option<Sweep>,
}

/// Code that runs `blocks` blocks of `count` iterations from `start`, where `count` is at most `width`.
pub struct Sweep {
    pub width: u64,
    pub start: VarId,
    pub blocks: VarId,
    pub count: VarId,
    /// Whether the processor has fused multiply-adds.
    pub fused: VarId,
    pub body: Block,
}

/// The plans of the loops that gain from vectors, by statement. The versions to fall back on have none.
pub type Plans = HashMap<StmtId, Plan>;

/// With `always`, the gain does not matter.
pub fn plan(tables: &mut Tables, body: &Block, always: bool) -> Plans {
    let mut plans = Plans::new();
    each_stmt(body, &mut |stmt| match &stmt.kind {
        Kind::Parallel(each) if !each.fallback && !matches!(each.kind, Parallelism::Groups | Parallelism::Lanes) => {
            plans.extend(plan_loop(tables, each, stmt.at, always).map(|plan| (stmt.id, plan)));
        }
        _ => {}
    });
    plans
}

fn plan_loop(tables: &mut Tables, each: &Parallel, at: Place, always: bool) -> Option<Plan> {
    let [lane, first, start, blocks, count, block] =
        ["lane", "first", "start", "blocks", "count", "block"].map(|name| tables.var(name, Prim::Usize, false));
    let (fused, mut body) = (tables.var("fused", Prim::Bool, false), each.body.clone());
    body.insert(0, tables.stmt(at, Kind::Let(each.axes[0].0, tables.read(first).advance(&tables.read(lane)))));
    prepare::private_arrays(tables, &mut body, lane)?;
    let rare = prepare::expressions(tables, &Survey::of(&body, lane), &mut body, fused);
    let survey = Survey { rare, ..Survey::of(&body, lane) };
    let verdict = Some(gain::judge(tables, &survey, &body)).filter(|verdict| always || verdict.gain > 1.3)?;
    if verdict.is_plain && each.reductions.is_empty() {
        return Some(Plan { gain: verdict.gain, sweep: None });
    }

    let (count_read, mut arrays) = (tables.read(count), crossing::Arrays::new());
    let mut body = fission::cut(tables, survey, body, (&count_read, verdict.width), at, &mut arrays);
    let offset = tables.read(start).nth(&tables.read(block), &count_read);
    body.insert(0, tables.stmt(at, Kind::Let(first, offset)));
    let sweep = repeat(tables, at, (block, tables.read(blocks)), body);

    // Each lane has a total of its own, and a fixed tree merges those.
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for &(var, op) in &each.reductions {
        let (ty, index) = (tables.vars[var].ty, tables.read(lane));
        let Some(&totals) = arrays.get(&var) else { continue };
        let total = |at: &Expr| Access::element(totals, at.clone());
        before.push(tables.stmt(at, Kind::Fill(totals, op.identity(ty))));
        for half in (0..verdict.width.ilog2()).rev().map(|level| Expr::index(1 << level)) {
            let merge = Kind::Assign(Target::Memory(total(&index)), Some(op), Expr::load(total(&index.add(&half)), ty));
            let merge = vec![tables.stmt(at, merge)];
            after.push(repeat(tables, at, (lane, half), merge));
        }
        after.push(tables.stmt(at, Kind::Assign(Target::Var(var), Some(op), Expr::load(total(&Expr::index(0)), ty))));
    }
    let declared: Block = arrays.values().map(|&array| tables.stmt(at, Kind::Array(array))).collect();
    let mut body = [declared, before, vec![sweep], after].concat();
    tidy::fold_temporaries(tables, &mut body, &[]);
    Some(Plan { gain: verdict.gain, sweep: Some(Sweep { width: verdict.width, start, blocks, count, fused, body }) })
}

/// `for var in 0..end { body }`
fn repeat(tables: &mut Tables, at: Place, (var, end): (VarId, Expr), body: Block) -> Stmt {
    tables.stmt(at, Kind::For(Box::new(For { var, start: Expr::index(0), end, step: None, body })))
}
