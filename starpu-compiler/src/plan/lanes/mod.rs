//! Plans how the iterations of a CPU loop run side by side, each in one lane of `starpu_core`'s vectors.
//!
//! `survey` finds what differs between lanes, `spread` how their accesses lie in memory, `turn`, `private`,
//! `prepare` and `pairs` rewrite the body for the printer, and `gain` decides whether that pays.

mod gain;
mod pairs;
mod prepare;
mod private;
mod spread;
mod survey;
mod turn;

use std::collections::{BTreeMap, HashMap};

pub use gain::has_method;
pub use prepare::{narrowed, spell_out_indices};
pub use spread::Spread;
pub use survey::Survey;

use super::cost::{Foresight, Measure};
use super::tidy;
use crate::ir::*;
use crate::prim::Prim;

/// An innermost axis with fewer iterations than this would leave most lanes empty.
const SHORT: i128 = 16;

/// How a parallel loop runs on the CPU.
pub struct Plan {
    /// How many times faster than scalar code it is expected to be.
    pub gain: f64,
    /// `None` if the loop is left as it is, for LLVM.
    pub sweep: Option<Sweep>,
}

/// The code of one block of lanes.
pub struct Sweep {
    /// The registers that hold a 32-bit variable. Several hide each other's latency.
    pub units: u64,
    /// Whether debug builds use it too.
    pub always: bool,
    /// Whether its rows share cache lines, and are better taken in tiles.
    pub in_tiles: bool,
    pub turned: Option<turn::Turned>,
    /// The innermost counter in the first lane.
    pub first: VarId,
    pub survey: Survey,
    pub body: Block,
    /// The variables that come from outside the loop, with their values there.
    pub captures: BTreeMap<VarId, Expr>,
    /// The arrays that each lane has a copy of, with the scalars in one copy.
    pub private: BTreeMap<BufferId, u64>,
    /// A store that may go past the cache, and its place in terms of the counters and the captures.
    pub streamed: Option<(StmtId, Access)>,
    /// For each buffer that the loop reads from start to end, a load and its statement.
    pub prefetched: BTreeMap<BufferId, (StmtId, Access)>,
}

impl Sweep {
    /// Calls `visit` on each variable that its printed code may take from outside.
    pub fn each_need(&self, visit: &mut impl FnMut(VarId)) {
        self.captures.keys().for_each(|&var| visit(var));
        for index in self.turned.iter().flat_map(|turned| turned.access.exprs()) {
            index.each(&mut |expr| expr.as_var().into_iter().for_each(&mut *visit));
        }
    }
}

/// The plans of the loops that gain from vectors, by statement. The versions to fall back on have none.
pub type Plans = HashMap<StmtId, Plan>;

fn is_planned(each: &Parallel) -> bool {
    !each.fallback && !matches!(each.kind, Parallelism::Groups | Parallelism::Lanes)
}

/// With `always`, the gain does not matter.
pub fn plan(tables: &mut Tables, body: &mut Block, always: bool) -> Plans {
    let mut plans = Plans::new();
    rewrite(body, &mut |mut stmt, into| {
        if let Kind::Parallel(each) = &mut stmt.kind
            && is_planned(each)
        {
            while each.axes.len() > 1 && each.axes[0].1.as_int().is_some_and(|count| count < SHORT) {
                each.body = vec![repeat(tables, stmt.at, each.axes.remove(0), std::mem::take(&mut each.body))];
            }
            plans.extend(plan_loop(tables, each, stmt.at, always).map(|plan| (stmt.id, plan)));
        }
        into.push(stmt);
    });
    plans
}

fn plan_loop(tables: &mut Tables, each: &Parallel, at: Place, always: bool) -> Option<Plan> {
    let [lane, width, first] = ["lane", "width", "first"].map(|name| tables.var(name, Prim::Usize, false));
    let mut body = each.body.clone();
    let turned = turn::turn(tables, each, &mut body);
    body.insert(0, tables.stmt(at, Kind::Let(each.axes[0].0, tables.read(first).advance(&tables.read(lane)))));
    let private = private::interleave(tables, &mut body, lane, width)?;
    prepare::open_loops(tables, &Survey::of(&body, lane, width), &mut body);
    spell_out_indices(&Survey::of(&body, lane, width), &mut body);
    prepare::widen_late(tables, &mut body, &mut HashMap::new());
    prepare::reuse_values(tables, &mut body);
    prepare::merge_stores(tables, &mut body);
    let verdict = gain::judge(tables, &Survey::of(&body, lane, width), &body);
    if verdict.gain <= 1.3 && !always {
        return None;
    } else if verdict.is_for_llvm && turned.is_none() {
        return Some(Plan { gain: verdict.gain, sweep: None });
    }
    pairs::pair_gathers(tables, &Survey::of(&body, lane, width), &mut body);
    let own = [lane, width, first].into_iter().chain(each.axes.iter().map(|axis| axis.0));
    let captures =
        prepare::capture(tables, &mut body, own.chain(each.reductions.iter().map(|total| total.0)).collect());
    let streamed = streamed(tables, &Survey::of(&body, lane, width), each, &body);
    tidy::fold_temporaries(tables, &mut body, &[]);
    let survey = Survey::of(&body, lane, width);
    let prefetched = prefetched(tables, &survey, &body);
    let (units, in_tiles) = (verdict.units, turned.is_some() || verdict.is_crosswise && each.axes.len() > 1);
    let sweep = Sweep { units, always, in_tiles, turned, first, survey, body, captures, private, streamed, prefetched };
    Some(Plan { gain: verdict.gain, sweep: Some(sweep) })
}

/// Finds a store that every iteration makes to the next element of data that the loop does not otherwise touch.
fn streamed(tables: &Tables, survey: &Survey, each: &Parallel, body: &Block) -> Option<(StmtId, Access)> {
    let (mut uses, mut foresight) = (Vec::new(), Foresight::new(tables, Measure::Work));
    each_stmt(body, &mut |stmt| stmt.kind.each_buffer(&mut |buffer, _| uses.push(buffer)));
    foresight.cost(body, &[]);
    // Streaming aligns the blocks, so that the bits of a float sum would depend on an address.
    let is_possible = each.reductions.iter().all(|total| !tables.vars[total.0].ty.is_float())
        && uses.iter().all(|&buffer| tables.buffers[buffer].space != Space::Alias);
    body.iter().filter(|_| is_possible).find_map(|stmt| {
        let Kind::Assign(Target::Memory(access), None, value) = &stmt.kind else { return None };
        let mut place = access.clone();
        place.exprs_mut().try_for_each(|index| foresight.exactly(index).map(|known| *index = known))?;
        let is_fit = matches!(tables.buffers[access.buffer].space, Space::Data { .. })
            && value.ty.bytes() >= 4
            && uses.iter().filter(|&&buffer| buffer == access.buffer).count() == 1
            && survey.spread(tables, access).is_contiguous();
        is_fit.then_some((stmt.id, place))
    })
}

/// Takes the last load of each buffer, which in a stencil tends to be the one that is furthest on.
fn prefetched(tables: &Tables, survey: &Survey, body: &Block) -> BTreeMap<BufferId, (StmtId, Access)> {
    let mut loads = BTreeMap::new();
    for stmt in body {
        let mut note = |expr: &Expr| {
            if let Node::Load(access) = &*expr.node
                && matches!(tables.buffers[access.buffer].space, Space::Data { .. })
                && survey.spread(tables, access).is_contiguous()
            {
                loads.insert(access.buffer, (stmt.id, access.clone()));
            }
        };
        stmt.kind.exprs().into_iter().for_each(|expr| expr.each(&mut note));
    }
    loads
}

/// `for var in 0..end { body }`
fn repeat(tables: &mut Tables, at: Place, (var, end): (VarId, Expr), body: Block) -> Stmt {
    tables.stmt(at, Kind::For(Box::new(For { var, start: Expr::index(0), end, step: None, body })))
}
