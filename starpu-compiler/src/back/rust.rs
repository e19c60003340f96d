//! Statements in Rust: all of the CPU version, and what the host side of devices shares with it.

use std::collections::BTreeSet;

use super::rust_expr::Rust;
use super::{Text, join, rust_host};
use crate::ir::*;
use crate::plan::cost::{Foresight, Measure};
use crate::plan::lanes::Plans;
use crate::plan::split::Split;
use crate::prim::Prim;

pub struct Printer<'t> {
    pub(super) rust: Rust<'t>,
    pub(super) out: Text,
    /// Set while printing the host side of a device, where a buffer is a `View` and not a pointer.
    pub(super) split: Option<&'t Split>,
    /// Set while printing for the CPU.
    pub(super) plans: Option<&'t Plans>,
    /// The buffers that the loop being printed accumulates into through copies.
    pub(super) copied: Vec<BufferId>,
}

/// The buffers that code uses and does not declare.
pub(super) fn outer_buffers(tables: &Tables, body: &Block) -> BTreeSet<BufferId> {
    let mut used = BTreeSet::new();
    each_stmt(body, &mut |stmt| stmt.kind.each_buffer(&mut |buffer, _| _ = used.insert(buffer)));
    used.retain(|&buffer| !matches!(tables.buffers[buffer].space, Space::Local { .. } | Space::Alias));
    used
}

/// The CPU entry point.
pub fn cpu(tables: &Tables, body: &Block, plans: &Plans) -> String {
    let mut printer = Printer { plans: Some(plans), ..Printer::new(tables) };
    printer.out.line("pub unsafe fn cpu(values: *mut u8, views: &[View]) -> Result<()> {");
    // Serial loops gain from wide instructions too.
    let mut has_serial_loop = false;
    each_serial(body, &mut |stmt| {
        has_serial_loop |= matches!(stmt.kind, Kind::Loop(_) | Kind::For(_))
            && !stmt.contains(&|kind| matches!(kind, Kind::Parallel(_) | Kind::Call(_)))
    });
    printer.out.line(if has_serial_loop { "Isa::best(#[inline(always)] move |()| unsafe {" } else { "unsafe {" });
    for buffer in outer_buffers(tables, body) {
        printer.out.line(format!("let {} = {};", printer.rust.buffer(buffer), printer.host_pointer(buffer)));
    }
    printer.block(body);
    printer.out.line("Ok(())");
    printer.out.line(if has_serial_loop { "})(())" } else { "}" });
    printer.out.line("}");
    printer.out.text
}

fn each_serial(block: &Block, visit: &mut impl FnMut(&Stmt)) {
    for stmt in block.iter().filter(|stmt| !matches!(stmt.kind, Kind::Parallel(_))) {
        visit(stmt);
        stmt.kind.blocks().for_each(|inner| each_serial(inner, visit));
    }
}

/// The function that predicts a task.
pub fn estimate(tables: &Tables, body: &Block, plans: &Plans, overwrites: &[(usize, Expr)]) -> String {
    let (mut printer, mut foresight) = (Printer::new(tables), Foresight::new(tables, Measure::Work));
    let (cost, rust) = (foresight.cost(body, &[]), printer.rust);
    let masks = overwrites.iter().filter(|(view, _)| *view < 64);
    let masks: String = masks
        .filter_map(|(view, when)| Some(format!(" | ({} as u64) << {view}", rust.expr(&foresight.exactly(when)?))))
        .collect();
    printer.out.line("pub unsafe fn estimate(values: *mut u8, views: &[View]) -> Estimate {");
    printer.out.line("unsafe {");
    let [on_one_core, span] = [Measure::OnOneCore(plans), Measure::Span]
        .map(|measure| rust.expr(&Foresight::new(tables, measure).cost(body, &[]).operations));
    printer.out.line(format!(
    "let mut estimate = Estimate {{ operations: {}, on_one_core: {on_one_core}, span: {span}, bounded: {}, overwrites: 0{masks} }};",
    rust.expr(&cost.operations), cost.bounded));
    for (times, call) in &cost.calls {
        printer.call(
            call,
            |_| "View::host(values)".to_owned(),
            &format!("estimate.add_call({}, callee, packed, &lent);", rust.expr(times)),
        );
    }
    ["estimate", "}", "}"].into_iter().for_each(|line| printer.out.line(line));
    printer.out.text
}

impl<'t> Printer<'t> {
    pub(super) fn new(tables: &'t Tables) -> Self {
        Self { rust: Rust(tables), out: Text::default(), split: None, plans: None, copied: Vec::new() }
    }

    /// Where an argument or a table is in host memory.
    pub(super) fn host_pointer(&self, buffer: BufferId) -> String {
        let (Buffer { space, element, .. }, tables, ty) =
            (&self.rust.0.buffers[buffer], self.rust.0, self.rust.element(buffer));
        match space {
            Space::Data { view, .. } => format!("views[{view}].data::<{ty}>()"),
            Space::Argument { offset, .. } => format!("values.add({offset}).cast::<{ty}>()"),
            Space::Table { length, leaves } => {
                let (mut offsets, mut words) = (Vec::new(), vec![0u64; tables.bytes(buffer).div_ceil(8) as usize]);
                tables.offsets(&Layout::Array(Box::new(element.clone()), *length), 0, &mut offsets);
                for (offset, leaf) in offsets.into_iter().zip(leaves) {
                    let bits = match (leaf.as_float(), leaf.ty) {
                        (Some(value), Prim::F32) => (value as f32).to_bits().into(),
                        (Some(value), _) => value.to_bits(),
                        _ => leaf.ty.unsigned().wrap(leaf.as_int().unwrap_or(0)) as u64,
                    };
                    words[offset as usize / 8] |= bits << (offset % 8 * 8);
                }
                format!(
                    "const {{ &[{}] }}.as_ptr().cast_mut().cast::<{ty}>()",
                    join(words.iter().map(|word| format!("{word:#x}u64")))
                )
            }
            Space::Local { .. } | Space::Alias => unreachable!("the code declares these"),
        }
    }

    pub(super) fn block(&mut self, block: &Block) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    pub(super) fn braces(&mut self, head: String, body: &Block) {
        self.out.line(head + " {");
        self.block(body);
        self.out.line("}");
    }

    pub(super) fn stmt(&mut self, stmt: &Stmt) {
        let (rust, tables) = (self.rust, self.rust.0);
        let line = match &stmt.kind {
            Kind::Let(var, value) => format!("let {} = {};", rust.var(*var), rust.expr(value)),
            Kind::Declare(var) => {
                format!("let mut {} = {};", rust.var(*var), rust.expr(&Expr::number(0, tables.vars[*var].ty)))
            }
            Kind::Array(buffer) => {
                match (rust.buffer(*buffer), rust.element(*buffer), tables.buffers[*buffer].space.length()) {
                    (name, ty, Some(length)) => format!(
                        "let mut {name} = MaybeUninit::<Aligned<[{ty}; {length}]>>::uninit(); let {name} = {name}.as_mut_ptr().cast::<{ty}>();"
                    ),
                    (name, ..) if self.split.is_some() => format!("let mut {name} = View::host(values);"),
                    (name, ty, None) => format!("let mut {name} = values.cast::<{ty}>();"),
                }
            }
            Kind::Fill(buffer, value) => {
                let count = tables.bytes(*buffer) / value.ty.bytes();
                format!(
                    "for k in 0..{count}usize {{ {}.cast::<{}>().add(k).write({}); }}",
                    rust.buffer(*buffer),
                    value.ty.name(),
                    rust.expr(value)
                )
            }
            Kind::Bind(alias, source) => format!("{} = {};", rust.buffer(*alias), rust.buffer(*source)),
            Kind::Assign(target, op, value) => {
                let (place, current) = rust.target(target);
                format!("{place} = {};", rust.expr(&op.map_or(value.clone(), |op| current.binary(op, value))))
            }
            Kind::Atomic(access, op, value) => {
                let combined = op.map_or("value".to_owned(), |op| rust.combine(op, value.ty, "old", "value"));
                let update = match self.copied.contains(&access.buffer) {
                    true => format!("{}_copy.update({}", rust.buffer(access.buffer), rust.expr(&access.position())),
                    false => format!("atomic::update({}", rust.pointer(access)),
                };
                format!("{{ let value = {}; {update}, |old| {combined}); }}", rust.expr(value))
            }
            Kind::Check(condition, site, values) => {
                format!(
                    "if {} {{ return Err(fault(SITES[{site}], &[{}])); }}",
                    rust.expr(&condition.not()),
                    join(values.iter().map(|value| rust.bits(&rust.expr(value), value.ty)))
                )
            }
            Kind::Break(label) => format!("break 'l{label};"),
            Kind::If(condition, then, otherwise) => {
                self.out.line(format!("if {} {{", rust.expr(condition)));
                self.block(then);
                if !otherwise.is_empty() {
                    self.out.line("} else {");
                    self.block(otherwise);
                }
                "}".to_owned()
            }
            Kind::Block(_, body) | Kind::Loop(body) => return self.braces(rust.head(&stmt.kind), body),
            Kind::For(each) => return self.braces(rust.head(&stmt.kind), &each.body),
            Kind::Parallel(each) if each.kind == Parallelism::Lanes => {
                each.axes.iter().rev().for_each(|(var, count)| {
                    self.out.line(format!("for {} in 0..{} {{", rust.var(*var), rust.expr(count)))
                });
                self.block(&each.body);
                return each.axes.iter().for_each(|_| self.out.line("}"));
            }
            Kind::Parallel(each) => return self.parallel(stmt.id, each),
            Kind::Call(call) if self.split.is_some() => {
                return self.call(
                    call,
                    |buffer| rust.buffer(buffer),
                    "(callee.device.unwrap().run)(packed, &lent, on)?;",
                );
            }
            Kind::Call(call) => {
                return self.call(
                    call,
                    |buffer| format!("View::host({})", rust.buffer(buffer)),
                    "(callee.cpu.unwrap())(packed, &lent)?;",
                );
            }
            Kind::Launch(_) | Kind::Fetch(..) => {
                rust_host::stmt(rust, self.split.expect("only a split has these"), &stmt.kind)
            }
            Kind::Assume(_) | Kind::Fail(..) | Kind::Barrier => unreachable!("these do not reach Rust"),
        };
        self.out.line(line);
    }

    /// Sets up `callee`, `packed` and `lent` for `action`.
    fn call(&mut self, call: &Call, view: impl Fn(BufferId) -> String, action: &str) {
        let (rust, (callee, variant)) = (self.rust, call.callee);
        self.out.line("{");
        self.out.line(format!(
            "let (callee, mut packed) = (&super::Link::CALLEES[{callee}][{variant}], [0u64; {}]);",
            call.value_bytes / 8
        ));
        self.out.line("let packed = packed.as_mut_ptr().cast::<u8>();");
        for (offset, value) in &call.values {
            self.out.line(format!("packed.add({offset}).cast::<{}>().write({});", value.ty.name(), rust.expr(value)));
        }
        let views = call
            .views
            .iter()
            .map(|(buffer, shape)| format!("{}.at({})", view(*buffer), join(shape.iter().map(|size| rust.expr(size)))));
        self.out.line(format!("let lent: [View; {}] = [{}];", call.views.len(), join(views)));
        self.out.line(action);
        self.out.line("}");
    }
}
