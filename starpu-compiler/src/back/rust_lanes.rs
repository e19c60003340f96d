//! The body of a parallel loop in Rust, as a `Body` that runs blocks of iterations in vector lanes.
//!
//! Lanes that part ways are all taken down each way, and `live` masks those that are on it. Such a way is a labelled
//! block, which is left as soon as no lane is live, if anything further on needs one.

use super::join;
use super::rust::Printer;
use super::rust_vectors::{Vectors, stored};
use crate::ir::*;
use crate::plan::cost::weight;
use crate::plan::lanes::{Sweep, narrowed};

/// Fewer operations than this cost less than asking whether any lane wants them.
const LIGHT: f64 = 12.0;

impl<'t> Printer<'t> {
    /// Defines the type, and returns a value of it. `totals` is a pattern and the type of the reductions.
    pub(super) fn body(&mut self, each: &Parallel, sweep: &'t Sweep, (totals, types): (&str, &str)) -> String {
        let (rust, tables, vectors) = (self.rust, self.rust.0, Vectors(self.rust, sweep));
        let mut buffers = std::collections::BTreeSet::new();
        each_stmt(&sweep.body, &mut |stmt| stmt.kind.each_buffer(&mut |buffer, _| _ = buffers.insert(buffer)));
        let vars =
            sweep.captures.iter().map(|(&var, value)| [rust.var(var), value.ty.name().to_owned(), rust.expr(value)]);
        let buffers = buffers.into_iter().filter(|buffer| !sweep.private.contains_key(buffer)).map(|buffer| {
            match (rust.buffer(buffer), rust.element(buffer), self.copied.contains(&buffer)) {
                (name, ty, true) => [format!("{name}_copy"), format!("&'c Lent<'c, {ty}>"), format!("&{name}_copy")],
                (name, ty, false) => [name.clone(), format!("*mut {ty}"), name],
            }
        });
        let fields: Vec<_> = vars.chain(buffers).collect();
        let list = |item: &dyn Fn(&[String; 3]) -> String| join(fields.iter().map(item));
        let [declared, used] = if self.copied.is_empty() { ["", ""] } else { ["<'c>", "<'_>"] };
        let counters = [sweep.first].into_iter().chain(each.axes[1..].iter().map(|axis| axis.0));
        let counters = format!("[{}, ..]: [usize; 3]", join(counters.map(|var| format!("mut {}", rust.var(var)))));
        let unpack = format!("let Self {{ {} }} = *self;", list(&|[name, ..]| name.clone()));

        self.out.line(format!("struct Loop{declared} {{ {} }}", list(&|[name, ty, _]| format!("{name}: {ty}"))));
        self.out.line(format!("impl Body for Loop{used} {{"));
        self.out.line(format!("type Totals = {types};"));
        if let Some((_, access)) = &sweep.streamed {
            let (first, size) = (vectors.first(access), tables.scalar_at(access).bytes());
            self.out.line(format!(
                "unsafe fn streamed(&self, {counters}) -> (usize, usize) {{ {unpack} ({first}.addr(), {size}) }}"
            ));
        }
        self.out.line("#[cfg_attr(not(debug_assertions), inline(always))]");
        self.out.line(format!(
            "unsafe fn run<L: Lanes>(&self, {counters}, blocks: usize, all: Mask<L>, bypass: bool, {totals}: {types}) -> Result<{types}> {{ unsafe {{"
        ));
        self.out.line(unpack);
        self.blocks(each, vectors);
        self.out.line("} }");
        self.out.line("}");
        format!(
            "Loop {{ {} }}",
            list(&|[name, _, value]| if name == value { name.clone() } else { format!("{name}: {value}") })
        )
    }

    fn blocks(&mut self, each: &Parallel, vectors: Vectors<'t>) {
        let (Vectors(rust, sweep), tables) = (vectors, self.rust.0);
        self.out.line(format!("let {} = L::WIDTH;", rust.var(sweep.survey.width)));
        for (&buffer, scalars) in &sweep.private {
            let (name, Layout::Scalar(ty)) = (rust.buffer(buffer), &tables.buffers[buffer].element) else {
                unreachable!("a private array is flat")
            };
            let (zero, ty) = (stored(*ty), ty.name());
            self.out.line(format!(
                "let mut {name} = [L::splat(0{zero}); {scalars}]; let {name} = {name}.as_mut_ptr().cast::<{ty}>();"
            ));
        }
        let mut results = String::new();
        for &(var, op) in &each.reductions {
            let (name, ty) = (rust.var(var), tables.vars[var].ty);
            self.out.line(format!("let ({name}_before, mut {name}) = ({name}, {});", vectors.expr(&op.identity(ty))));
            let merged = format!("{name}.fold(|a, b| {})", rust.combine(op, ty, "a", "b"));
            results += &(rust.combine(op, ty, &format!("{name}_before"), &merged) + ", ");
        }
        self.out.line("for _ in 0..blocks {");
        self.out.line("let mut live = all;");
        InLanes { printer: self, vectors }.block(&sweep.body, None, false);
        self.out.line(format!("{} += L::WIDTH;", rust.var(sweep.first)));
        self.out.line("}");
        self.out.line(format!("Ok(({results}))"));
    }
}

struct InLanes<'p, 't> {
    printer: &'p mut Printer<'t>,
    vectors: Vectors<'t>,
}

impl InLanes<'_, '_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.printer.out.line(line);
    }

    /// Whether code must or should be skipped when no lane is live. What all lanes share is safe only if one wants it.
    fn needs_a_lane(&self, block: &[Stmt]) -> bool {
        let (sweep, mut work) = (self.vectors.1, 0.0);
        each_stmt(block, &mut |stmt| {
            let mut needs = match stmt.kind {
                Kind::For(_) | Kind::Loop(_) => true,
                Kind::Check(..) => !sweep.survey.operands_vary(&stmt.kind),
                _ => false,
            };
            stmt.kind.each_access(&mut |access| {
                let index = self.vectors.place(access).1;
                needs |= !sweep.survey.varies(&index) || sweep.private.contains_key(&access.buffer);
            });
            work += if needs { LIGHT } else { stmt.kind.exprs().into_iter().map(weight).sum() };
        });
        work >= LIGHT
    }

    /// `way` is the label of the innermost way that only some lanes are on.
    fn block(&mut self, block: &Block, way: Option<&str>, repeats: bool) {
        for (k, stmt) in block.iter().enumerate() {
            for (_, access) in self.vectors.1.prefetched.values().filter(|load| load.0 == stmt.id) {
                self.line(format!("if bypass {{ Vector::<L, _>::prefetch({}); }}", self.vectors.first(access)));
            }
            self.stmt(stmt, way);
            if self.vectors.1.survey.loses_lanes(stmt) && (repeats || self.needs_a_lane(&block[k + 1..])) {
                self.line(format!("if !live.any() {{ break {}; }}", way.expect("lanes leave a block round them")));
            }
        }
    }

    fn braces(&mut self, head: String, body: &Block, way: Option<&str>, repeats: bool) {
        self.line(head + " {");
        self.block(body, way, repeats);
        self.line("}");
    }

    /// Takes the lanes of `mask` down one branch.
    fn branch(&mut self, label: String, mask: String, body: &Block) {
        self.line(format!("live = {mask};"));
        if !body.is_empty() {
            let guard =
                if self.needs_a_lane(body) { format!("if !live.any() {{ break {label}; }}") } else { String::new() };
            self.line(format!("{label}: {{"));
            (!guard.is_empty()).then(|| self.line(guard));
            self.block(body, Some(&label), false);
            self.line("}");
        }
    }

    fn stmt(&mut self, stmt: &Stmt, way: Option<&str>) {
        let (vectors @ Vectors(rust, sweep), id) = (self.vectors, stmt.id);
        let (survey, tables) = (&sweep.survey, rust.0);
        let line = match &stmt.kind {
            Kind::Let(var, value) if survey.varying.contains(var) => {
                format!("let {} = {};", rust.var(*var), vectors.expr(value))
            }
            Kind::Declare(var) if survey.varying.contains(var) => {
                format!("let mut {} = {};", rust.var(*var), vectors.expr(&Expr::number(0, tables.vars[*var].ty)))
            }
            Kind::Assign(target @ Target::Var(var), op, value) if survey.varying.contains(var) => {
                let (name, current) = rust.target(target);
                let new = vectors.expr(&op.map_or(value.clone(), |op| current.binary(op, value)));
                let is_masked = survey.masked.contains(&id);
                format!("{name} = {};", if is_masked { Vectors::select(value.ty, "live", &new, &name) } else { new })
            }
            Kind::Assign(target @ Target::Memory(access), op, value) => {
                let new = op.map_or(value.clone(), |op| rust.target(target).1.binary(op, value));
                let store = match sweep.streamed {
                    Some((streamed, _)) if streamed == id => {
                        format!("value.stream({}, live, bypass);", vectors.first(access))
                    }
                    _ => vectors.store(access),
                };
                format!("{{ let value = {}; {store} }}", vectors.stored(&new))
            }
            Kind::Atomic(access, op, value) => {
                let ((start, index), (name, ty)) =
                    (vectors.place(access), (rust.buffer(access.buffer), value.ty.name()));
                let (printed, own) = match survey.varies(value) {
                    true => (vectors.expr(value), "value.get(lane)"),
                    false => (rust.expr(value), "value"),
                };
                let new = op.map_or(own.to_owned(), |op| rust.combine(op, value.ty, "old", own));
                let update = match self.printer.copied.contains(&access.buffer) {
                    true => format!("{name}_copy.update_lanes(index, live, move |old, lane| {new})"),
                    false => format!(
                        "live.each(|lane| atomic::update({start}.cast::<{ty}>().add(index.get(lane) as usize), |old| {new}))"
                    ),
                };
                format!(
                    "{{ let (index, value) = ({}, {printed}); {update}; }}",
                    vectors.expr(&narrowed(&index).unwrap_or(index))
                )
            }
            Kind::Check(condition, site, values) if survey.operands_vary(&stmt.kind) => {
                let values = join(
                    values.iter().map(|value| rust.bits(&format!("failing.pick({})", vectors.stored(value)), value.ty)),
                );
                self.line(format!("let failing = live & {};", vectors.expr(&condition.not())));
                format!("if failing.any() {{ return Err(fault(SITES[{site}], &[{values}])); }}")
            }
            Kind::Break(label) if survey.divergent.contains(label) => {
                format!("(left{label}, live) = (left{label} | live, Mask::splat(false));")
            }
            Kind::If(condition, then, otherwise)
                if let ([Stmt { kind: Kind::Break(label), .. }], [], true) =
                    (&then[..], &otherwise[..], survey.varies(condition)) =>
            {
                self.line(format!("let leaving = {};", vectors.expr(condition)));
                format!("(left{label}, live) = (left{label} | live & leaving, live & !leaving);")
            }
            Kind::If(condition, then, otherwise) if survey.varies(condition) => {
                self.line(format!("let (before{id}, holds{id}) = (live, {});", vectors.expr(condition)));
                self.branch(format!("'then{id}"), format!("before{id} & holds{id}"), then);
                survey.loses_lanes(stmt).then(|| self.line(format!("let after{id} = live;")));
                self.branch(format!("'else{id}"), format!("before{id} & !holds{id}"), otherwise);
                if survey.loses_lanes(stmt) {
                    format!("live = live | after{id};")
                } else {
                    format!("live = before{id};")
                }
            }
            Kind::If(condition, then, otherwise) => {
                self.braces(format!("if {}", rust.expr(condition)), then, way, false);
                return if !otherwise.is_empty() {
                    self.braces("else".to_owned(), otherwise, way, false)
                };
            }
            Kind::Block(label, body) if survey.divergent.contains(label) => {
                self.line(format!("let (before{id}, mut left{label}) = (live, Mask::<L>::splat(false));"));
                self.braces(format!("'l{label}:"), body, Some(&format!("'l{label}")), false);
                if survey.loses_lanes(stmt) {
                    format!("live = live | left{label};")
                } else {
                    format!("live = before{id};")
                }
            }
            Kind::Block(_, body) | Kind::Loop(body) => {
                return self.braces(rust.head(&stmt.kind), body, way, matches!(stmt.kind, Kind::Loop(_)));
            }
            Kind::For(each) => return self.braces(rust.head(&stmt.kind), &each.body, way, true),
            _ => return self.printer.stmt(stmt),
        };
        self.line(line);
    }
}
