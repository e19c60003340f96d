//! Parallel loops on the CPU: a closure that runs one row of iterations, for the runtime to share out.

use super::join;
use super::rust::Printer;
use crate::ir::*;
use crate::plan::cost::{Foresight, Measure};
use crate::plan::lanes::Sweep;
use crate::plan::scatter::scattered;

impl Printer<'_> {
    pub(super) fn parallel(&mut self, id: StmtId, each: &Parallel) {
        let (rust, tables) = (self.rust, self.rust.0);
        let plan = self.plans.and_then(|plans| plans.get(&id)).filter(|_| !each.fallback);
        let (gain, sweep) = (plan.map_or(1.0, |plan| plan.gain), plan.and_then(|plan| plan.sweep.as_ref()));
        let work = rust.expr(&Foresight::new(tables, Measure::Work).cost(&each.body, &each.axes).operations);
        let count =
            |axis: usize| each.axes.get(axis).map_or("1".to_owned(), |axis| format!("{} as u64", rust.expr(&axis.1)));
        let (counts, width, in_order) =
            (join((0..3).map(count)), sweep.map_or(1, |sweep| sweep.width), rust.expr(&each.in_order));
        each.fallback.then(|| self.out.line("PROGRAM.note_fallback();"));
        self.out.line(format!("let nest = Nest::new([{counts}], ({work} + 1.0) / {gain:.1}, {width}, {in_order})?;"));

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

        let list = |item: &dyn Fn(VarId, Op) -> String| {
            each.reductions.iter().map(|&(var, op)| item(var, op) + ", ").collect::<String>()
        };
        let (totals, types) =
            (list(&|var, _| format!("mut {}", rust.var(var))), list(&|var, _| tables.vars[var].ty.name().to_owned()));
        let result = format!("Ok(({}))", list(&|var, _| rust.var(var)));
        let method = match each.reductions.is_empty() {
            true => "run(".to_owned(),
            false => format!("reduce(({}), ", list(&|var, op| rust.expr(&op.identity(tables.vars[var].ty)))),
        };
        // The version to fall back on is not worth compiling three times.
        let wrapper = if each.fallback { "Isa::baseline(" } else { "Isa::each(#[inline(always)] " };
        self.out.line(format!("nest.{method}&{wrapper}move |((run, y, z), ({totals})): (Row, ({types})), fused| {{"));
        for (axis, from) in each.axes.iter().skip(1).zip(["y", "z"]) {
            self.out.line(format!("let {} = {from} as usize;", rust.var(axis.0)));
        }
        for name in copied.iter().map(|copied| rust.buffer(copied.0)) {
            self.out.line(format!("let {name}_copy = {name}_copies.lend(); let {name} = {name}_copy.start();"));
        }
        if let Some(Sweep { width, start, blocks, count, fused, body }) = sweep {
            let [start, blocks, count, fused] = [start, blocks, count, fused].map(|var| rust.var(*var));
            self.out.line(format!("let {fused} = fused;"));
            self.out.line(format!(
                "sweep::<{width}, _>(run, ({}), #[inline(always)] |{start}, {blocks}, {count}, ({totals})| {{",
                list(&|var, _| rust.var(var))
            ));
            self.block(body);
            self.out.line(result);
            self.out.line("})");
        } else {
            self.braces(
                format!("for {} in run.start as usize..run.end as usize", rust.var(each.axes[0].0)),
                &each.body,
            );
            self.out.line(result);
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
        self.copied.clear();
    }
}
