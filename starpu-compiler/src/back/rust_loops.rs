//! Parallel loops on the CPU: a closure that runs some rows of iterations, for the runtime to share out.

use super::join;
use super::rust::Printer;
use super::rust_vectors::Vectors;
use crate::ir::*;
use crate::plan::cost::{Foresight, Measure};
use crate::plan::scatter::scattered;

impl Printer<'_> {
    pub(super) fn parallel(&mut self, id: StmtId, each: &Parallel) {
        let (rust, tables) = (self.rust, self.rust.0);
        let plan = self.plans.and_then(|plans| plans.get(&id)).filter(|_| !each.fallback);
        let (gain, sweep) = (plan.map_or(1.0, |plan| plan.gain), plan.and_then(|plan| plan.sweep.as_ref()));
        let work = rust.expr(&Foresight::new(tables, Measure::Work).cost(&each.body, &each.axes).operations);
        let count =
            |axis: usize| each.axes.get(axis).map_or("1".to_owned(), |axis| format!("{} as u64", rust.expr(&axis.1)));
        let (counts, units, in_order) =
            (join((0..3).map(count)), sweep.map_or(0, |sweep| sweep.units), rust.expr(&each.in_order));
        self.out.line("{");
        each.fallback.then(|| self.out.line("PROGRAM.note_fallback();"));
        self.out.line(format!("let nest = Nest::new([{counts}], ({work} + 1.0) / {gain:.1}, {units}, {in_order})?;"));
        sweep.is_some_and(|sweep| sweep.in_tiles).then(|| self.out.line("let nest = nest.in_tiles();"));

        let copied = scattered(tables, each);
        self.copied = copied.iter().map(|copied| copied.0).collect();
        for &(buffer, ty, op) in &copied {
            let name = rust.buffer(buffer);
            let shape = match tables.buffers[buffer].space {
                Space::Data { view, .. } => format!("views[{view}]"),
                ref space => format!("View::host({name}).at(0, {}, 1, 0, 0)", space.length().expect("it is no alias")),
            };
            self.out
                .line(format!("let {name}_copies = &Copies::new({shape}, {}, &nest);", rust.expr(&op.identity(ty))));
        }

        let tuple = |item: &dyn Fn(VarId, Op) -> String| {
            format!("({})", each.reductions.iter().map(|&(var, op)| item(var, op) + ", ").collect::<String>())
        };
        let (totals, types) =
            (tuple(&|var, _| format!("mut {}", rust.var(var))), tuple(&|var, _| tables.vars[var].ty.name().to_owned()));
        let (so_far, body) =
            (tuple(&|var, _| rust.var(var)), sweep.map(|sweep| self.body(each, sweep, (&totals, &types))));
        let method = match each.reductions.is_empty() {
            true => "run(".to_owned(),
            false => format!("reduce({}, ", tuple(&|var, op| rust.expr(&op.identity(tables.vars[var].ty)))),
        };
        // A sweep picks its own instructions, and the version to fall back on is not worth compiling three times.
        let wrapper = if each.fallback || sweep.is_some() { "(" } else { "Isa::best(#[inline(always)] " };
        self.out.line(format!("nest.{method}&{wrapper}move |(rows, {totals}): (Rows, {types})| {{"));
        for name in copied.iter().map(|copied| rust.buffer(copied.0)) {
            self.out.line(format!("let {name}_copy = {name}_copies.lend();"));
        }
        if let Some((sweep, body)) = sweep.zip(body) {
            let size = |(_, access): &(StmtId, Access)| tables.scalar_at(access).bytes();
            let bytes = sweep.streamed.as_ref().map_or_else(|| sweep.prefetched.values().map(size).sum(), size);
            let bypass = if bytes > 0 { format!("nest.outgrows_cache({bytes})") } else { "false".to_owned() };
            let mut call = format!("sweep::<{units}, {}, _>({body}, rows, {bypass}, {so_far})", units.div_ceil(2));
            if let Some(turned) = &sweep.turned {
                let (start, index) = Vectors(rust, sweep).place(&turned.access);
                let counters = join(each.axes.iter().map(|axis| rust.var(axis.0)));
                self.out.line(format!("let [{counters}, ..] = [rows.0.start, rows.1.start, rows.2];"));
                let from = format!("({start}.wrapping_add({}), {})", rust.expr(&index), rust.expr(&turned.step));
                let tile = format!("({}, {})", rust.buffer(turned.tile), rust.var(turned.pitch));
                call = format!("turn({from}, rows, {so_far}, |rows, {tile}, {so_far}| {call})");
            }
            // A short row costs a whole block, as each of its iterations would alone.
            let is_long =
                each.axes.get(1).map(|_| format!(" && {} >= {:.0}", count(0), 32.0 / gain)).unwrap_or_default();
            self.out.line(if sweep.always { call } else { format!("if IN_LANES{is_long} {{ return {call}; }}") });
        }
        if sweep.is_none_or(|sweep| !sweep.always) {
            let [x, y, z] = [0, 1, 2].map(|axis| each.axes.get(axis).map_or("_".to_owned(), |axis| rust.var(axis.0)));
            self.out.line(format!("let (run, ys, {z}) = rows;"));
            self.out.line(format!("for {y} in ys {{"));
            self.braces(format!("for {x} in run.clone()"), &each.body);
            self.out.line("}");
            self.out.line(format!("Ok({so_far})"));
        }
        let merge = |(k, &(var, op)): (usize, &(VarId, Op))| {
            format!(
                "{} = {}; ",
                rust.var(var),
                rust.combine(op, tables.vars[var].ty, &rust.var(var), &format!("part.{k}"))
            )
        };
        self.out.line(match each.reductions.is_empty() {
            true => "}))?;".to_owned(),
            false => {
                format!("}}), |part| {{ {}}})?;", each.reductions.iter().enumerate().map(merge).collect::<String>())
            }
        });
        for (buffer, ty, op) in copied {
            self.out.line(format!(
                "{}_copies.merge(|old, value| {});",
                rust.buffer(buffer),
                rust.combine(op, ty, "old", "value")
            ));
        }
        self.out.line("}");
        self.copied.clear();
    }
}
