//! Kernels in C, for every dialect.

use std::collections::{BTreeMap, HashMap};

use super::c_expr::{self, stored};
use super::dialect::Dialect;
use super::names::Namer;
use super::rust_host::parameters;
use super::{Text, join};
use crate::ir::*;
use crate::limits::MESSAGE_VALUES;
use crate::plan::kernels::Built;
use crate::plan::split::Kernel;

/// The most copies of a statement that unrolling may make.
const UNROLLED: i128 = 512;
/// A larger array would not stay in registers anyway.
const REGISTER_BYTES: u64 = 512;

pub struct Printer<'t> {
    pub(super) tables: &'t Tables,
    pub(super) dialect: Dialect,
    pub(super) helpers: BTreeMap<String, String>,
    /// Types and tables, each after those that it uses.
    declarations: Vec<String>,
    structs: HashMap<usize, (String, Vec<String>)>,
    constants: HashMap<BufferId, String>,
    kernel: Option<&'t Built>,
    namer: Namer,
    vars: HashMap<VarId, String>,
    buffers: HashMap<BufferId, String>,
    out: Text,
    line: Option<(usize, u32)>,
    /// For each loop round this point, the labels that `break` and `continue` reach.
    loops: Vec<[Option<Label>; 2]>,
    /// The labels that a `goto` has named, with their numbers.
    labels: HashMap<Label, usize>,
    label_count: usize,
}

pub fn kernel_name(codelet: &str, index: usize) -> String {
    format!("{}_kernel{index}", Namer::default().name(codelet).trim_end_matches('_'))
}

pub fn source(tables: &Tables, kernels: &[Kernel], name: &str, dialect: Dialect, fast_math: bool) -> String {
    let (helpers, declarations, structs, constants, namer, vars, buffers, out, loops, labels) = Default::default();
    let mut printer = Printer {
        tables,
        dialect,
        helpers,
        declarations,
        structs,
        constants,
        kernel: None,
        namer,
        vars,
        buffers,
        out,
        line: None,
        loops,
        labels,
        label_count: 0,
    };
    kernels.iter().enumerate().for_each(|(index, kernel)| printer.kernel(&kernel_name(name, index), kernel));
    let exact = (dialect != Dialect::Cuda && !fast_math).then(|| "#pragma OPENCL FP_CONTRACT OFF".to_owned());
    let head = [dialect.words().prelude.to_owned(), c_expr::status(dialect)].into_iter().chain(exact);
    head.chain(printer.declarations)
        .chain(printer.helpers.into_values())
        .chain([printer.out.text])
        .collect::<Vec<_>>()
        .join("\n")
}

/// Whether a serial loop does so little that counting its turns in 64 bits would show.
fn is_tight(each: &For) -> bool {
    let is_straight = each.body.iter().all(|stmt| stmt.kind.blocks().next().is_none());
    let work: f64 = each.body.iter().flat_map(|stmt| stmt.kind.exprs()).map(crate::plan::cost::weight).sum();
    each.step.is_none()
        && !each.end.is_literal()
        && is_straight
        && work <= 12.0
        && each.body.iter().all(|stmt| !matches!(stmt.kind, Kind::Barrier))
}

impl<'t> Printer<'t> {
    pub(super) fn var(&mut self, var: VarId) -> String {
        let name = &self.tables.vars[var].name;
        self.vars.entry(var).or_insert_with(|| self.namer.name(if name.is_empty() { "t" } else { name })).clone()
    }

    pub(super) fn buffer(&mut self, buffer: BufferId) -> String {
        let Buffer { name, element, space, .. } = &self.tables.buffers[buffer];
        let Space::Table { length, leaves } = space else {
            return self
                .buffers
                .entry(buffer)
                .or_insert_with(|| self.namer.name(if name.is_empty() { "array" } else { name }))
                .clone();
        };
        if !self.constants.contains_key(&buffer) {
            let name = format!(
                "sp_table{}_{}",
                self.constants.len(),
                name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
            );
            let declarator = self.declarator(&format!("{name}[{length}]"), element);
            let values = join(leaves.iter().map(|leaf| self.literal(leaf)));
            self.declarations.push(format!("{} {declarator} = {{{values}}};", self.dialect.words().constant));
            self.constants.insert(buffer, name);
        }
        self.constants[&buffer].clone()
    }

    /// The names of a struct and of its fields. The first call declares it.
    pub(super) fn struct_names(&mut self, id: usize) -> &(String, Vec<String>) {
        if !self.structs.contains_key(&id) {
            let (Struct { name, fields, size, .. }, mut namer) = (&self.tables.structs[id], Namer::default());
            let names: Vec<_> = fields.iter().map(|field| namer.name(&field.0)).collect();
            let members: String = fields
                .iter()
                .zip(&names)
                .map(|(field, name)| format!("{}; ", self.declarator(name, &field.1)))
                .collect();
            let name = format!("sp_{}{id}", namer.name(name));
            self.declarations.push(format!("typedef struct {{ {members}}} {name};\ntypedef char {name}_has_its_size_in_rust[sizeof({name}) == {size} ? 1 : -1];"));
            self.structs.insert(id, (name, names));
        }
        &self.structs[&id]
    }

    fn declarator(&mut self, name: &str, layout: &Layout) -> String {
        match layout {
            Layout::Scalar(prim) => format!("{} {name}", stored(*prim)),
            Layout::Struct(id) => format!("{} {name}", self.struct_names(*id).0),
            Layout::Array(item, length) => self.declarator(&format!("{name}[{length}]"), item),
        }
    }

    /// How many of an array's indices choose the lane, if it is in registers, and otherwise 0.
    pub(super) fn lane_indices(&self, buffer: BufferId) -> usize {
        let kernel = self.kernel.filter(|_| self.dialect != Dialect::Fpga);
        kernel.and_then(|kernel| kernel.per_lane.iter().find(|array| array.0 == buffer)).map_or(0, |array| array.1)
    }

    pub(super) fn is_shared(&self, buffer: BufferId) -> bool {
        self.dialect != Dialect::Fpga
            && self.kernel.is_some_and(|kernel| kernel.shared.contains(&buffer))
            && self.lane_indices(buffer) == 0
    }

    fn kernel(&mut self, name: &str, kernel: &'t Kernel) {
        (self.kernel, self.namer, self.vars, self.buffers, self.line) =
            (Some(&kernel.built), Namer::default(), HashMap::new(), HashMap::new(), None);
        let (words, mut params, mut prologue) = (self.dialect.words(), Vec::new(), Vec::new());
        let mut pointer = |this: &mut Self, name: String, declare: &dyn Fn(&mut Self, &str) -> String| match this
            .dialect
        {
            Dialect::Cuda => params.push(declare(this, &name)),
            _ => {
                let index = params.len();
                params.push(format!("__global u8* sp_base{index}, u64 sp_offset{index}"));
                prologue
                    .push(format!("{} = (__global void*)(sp_base{index} + sp_offset{index});", declare(this, &name)));
            }
        };
        let mut written = Vec::new();
        each_stmt(&kernel.built.body, &mut |stmt| match &stmt.kind {
            Kind::Assign(Target::Memory(Access { buffer, .. }), ..)
            | Kind::Atomic(Access { buffer, .. }, ..)
            | Kind::Fill(buffer, _) => written.push(*buffer),
            _ => {}
        });
        // Two aliases may be one buffer by different roads, in code that is not parallel.
        let has_alias = kernel.buffers.iter().any(|&buffer| self.tables.buffers[buffer].space == Space::Alias);
        for buffer in parameters(self.tables, kernel) {
            // Across a barrier, a thread must see what the others wrote.
            let restrict = if has_alias || kernel.built.lanes.is_some() && written.contains(&buffer) {
                ""
            } else {
                words.restrict
            };
            let (name, element, constant) = (
                self.buffer(buffer),
                &self.tables.buffers[buffer].element,
                if written.contains(&buffer) { "" } else { "const " },
            );
            pointer(self, name, &|this, name| {
                let name = if let Layout::Array(..) = element {
                    format!("(*{restrict} {name})")
                } else {
                    format!("*{restrict} {name}")
                };
                format!("{}{constant}{}", words.global, this.declarator(&name, element))
            });
        }
        let values: Vec<_> =
            kernel.vars.iter().map(|&var| format!("{} {}", stored(self.tables.vars[var].ty), self.var(var))).collect();
        pointer(self, "sp_slot".to_owned(), &|_, name| format!("{}sp_status *{name}", words.global));
        params.splice(params.len() - 1..params.len() - 1, values);
        self.out.line("");
        self.out.line(format!(
            "{} {name}({}, u32 sp_tag) {{",
            self.dialect.kernel(kernel.built.threads()),
            params.join(", ")
        ));
        prologue.into_iter().for_each(|line| self.out.line(line));
        kernel.built.shared.iter().for_each(|&buffer| self.array(buffer));
        self.out.line("if (sp_is_halted(sp_slot, sp_tag)) return;");
        self.block(&kernel.built.body);
        self.out.line("}");
    }

    /// What a thread has of a local array: its length, and its element.
    fn extent(&self, buffer: BufferId) -> (u64, &'t Layout) {
        let Buffer { element, space, .. } = &self.tables.buffers[buffer];
        match self.lane_indices(buffer) {
            0 => (space.length().expect("a local array has a length"), element),
            indices => {
                (1, (1..indices).fold(element, |layout, _| self.tables.step(layout, &Step::Index(Expr::index(0)))))
            }
        }
    }

    fn array(&mut self, buffer: BufferId) {
        let ((length, element), name) = (self.extent(buffer), self.buffer(buffer));
        let line = match self.is_shared(buffer) {
            // Narrow atomics work on whole words.
            true => {
                let length = if self.tables.measure(element).1 < 4 { length.next_multiple_of(4) } else { length };
                format!(
                    "{} {} __attribute__((aligned(16)));",
                    self.dialect.words().shared,
                    self.declarator(&format!("{name}[{}]", length.max(1)), element)
                )
            }
            false => format!("{};", self.declarator(&format!("{name}[{}]", length.max(1)), element)),
        };
        self.out.line(line);
    }

    fn fill(&mut self, buffer: BufferId, value: &Expr) -> String {
        let ((length, element), words) = (self.extent(buffer), self.dialect.words());
        let (start, step, space) = match self.is_shared(buffer) {
            true => (self.dialect.thread(Thread::Lane), self.dialect.thread(Thread::Lanes), words.local),
            false => ("0".to_owned(), "1".to_owned(), if self.kernel_declares(buffer) { "" } else { words.global }),
        };
        let (count, scalars) = (
            length * self.tables.leaf_count(element),
            format!("(({space}{}*){})", stored(value.ty), self.buffer(buffer)),
        );
        format!("for (u32 sp_k = {start}; sp_k < {count}; sp_k += {step}) {scalars}[sp_k] = {};", self.top(value))
    }

    fn kernel_declares(&self, buffer: BufferId) -> bool {
        let declares =
            |stmt: &Stmt| stmt.contains(&|kind| matches!(kind, Kind::Array(declared) if *declared == buffer));
        self.kernel.is_some_and(|kernel| kernel.shared.contains(&buffer) || kernel.body.iter().any(declares))
    }

    fn block(&mut self, block: &Block) {
        block.iter().for_each(|stmt| self.stmt(stmt, None));
    }

    /// `exit` is the label of a block that ends with this statement.
    fn stmt(&mut self, stmt: &Stmt, exit: Option<Label>) {
        if let Kind::If(when, quick, plain) = &stmt.kind
            && (self.dialect != Dialect::Cuda || when.is(1))
            && self.kernel.and_then(|kernel| kernel.shortcut).is_some_and(|shortcut| shortcut.0 == stmt.id)
        {
            return match self.dialect {
                Dialect::Cuda => self.block(quick),
                _ => plain.iter().for_each(|stmt| self.stmt(stmt, exit)),
            };
        }
        let here = Some((stmt.at.file, stmt.at.line));
        // An FPGA's image is checked against its source, which moving the codelet must not change.
        if self.line != here && self.dialect != Dialect::Fpga && !matches!(stmt.kind, Kind::Block(..)) {
            let file = self.tables.files[stmt.at.file]
                .replace(|letter: char| letter.is_control() || "\"?".contains(letter), "_")
                .replace('\\', "/");
            let is_same_file = self.line.is_some_and(|line| line.0 == stmt.at.file);
            self.out.line(if is_same_file {
                format!("#line {}", stmt.at.line.max(1))
            } else {
                format!("#line {} \"{file}\"", stmt.at.line.max(1))
            });
            self.line = here;
        }
        let line = match &stmt.kind {
            Kind::Let(var, value) => format!("const {} {1} = {2};", value.ty.name(), self.var(*var), self.top(value)),
            Kind::Declare(var) => format!("{} {} = 0;", self.tables.vars[*var].ty.name(), self.var(*var)),
            Kind::Array(buffer) => return self.array(*buffer),
            Kind::Fill(buffer, value) => self.fill(*buffer, value),
            Kind::Assign(Target::Var(var), op, value) => {
                let place = self.var(*var);
                self.assign(place, *op, value)
            }
            Kind::Assign(Target::Memory(to), Some(Op::Copy(bytes)), from) => {
                let copy = self.wide_copy(self.kernel_declares(to.buffer), from.ty, *bytes);
                format!("{copy}(&{}, &{});", self.access(to), self.expr(from))
            }
            Kind::Atomic(access, op, value)
                if self.dialect != Dialect::Fpga && self.lane_indices(access.buffer) == 0 =>
            {
                self.atomic(access, *op, value)
            }
            Kind::Assign(Target::Memory(access), op, value) | Kind::Atomic(access, op, value) => {
                let place = self.access(access);
                self.assign(place, *op, value)
            }
            Kind::Fail(site, values) => {
                let values =
                    (0..MESSAGE_VALUES).map(|k| values.get(k).map_or("0".to_owned(), |value| self.bits(value)));
                format!("sp_fail(sp_slot, sp_tag, {site}, {});", join(values))
            }
            Kind::Barrier => self.dialect.words().barrier.to_owned(),
            Kind::Break(label) => self.jump(*label),
            Kind::If(condition, then, otherwise) => {
                let condition = self.top(condition);
                self.out.line(format!("if ({condition}) {{"));
                self.block(then);
                if !otherwise.is_empty() {
                    self.out.line("} else {");
                    self.block(otherwise);
                }
                "}".to_owned()
            }
            Kind::Block(label, body) => return self.labelled(*label, body),
            Kind::Loop(body) => return self.repeat("for (;;) {".to_owned(), body, exit),
            Kind::For(each)
                if *each.start.node == Node::Op(Op::Thread(Thread::Lane), Vec::new())
                    && self.group_size().zip(each.end.as_int()).is_some_and(|(size, lanes)| lanes <= size.into()) =>
            {
                // Each thread has one lane at most.
                let (var, lane, lanes) = (self.var(each.var), self.expr(&each.start), self.expr(&each.end));
                let is_all = each.end.as_int() == self.group_size().map(i128::from);
                self.out.line(if is_all { "{".to_owned() } else { format!("if ({lane} < {lanes}) {{") });
                self.out.line(format!("const usize {var} = {lane};"));
                self.block(&each.body);
                "}".to_owned()
            }
            Kind::For(each) => {
                if self.is_worth_unrolling(stmt) {
                    self.out.line("#pragma unroll");
                } else if self.dialect == Dialect::Cuda && is_tight(each) {
                    self.out.line("#pragma unroll 8");
                }
                let (var, start, end) = (self.var(each.var), self.top(&each.start), self.expr(&each.end));
                let step = each.step.as_ref().map_or(format!("{var}++"), |step| format!("{var} += {}", self.top(step)));
                if self.dialect == Dialect::Fpga
                    && matches!(*each.start.node, Node::Op(Op::Thread(Thread::Global(_)), _))
                    && self.kernel.is_some_and(|kernel| kernel.independent)
                {
                    self.out.line("#pragma ivdep");
                }
                return self.repeat(
                    format!("for ({} {var} = {start}; {var} < {end}; {step}) {{", each.start.ty.name()),
                    &each.body,
                    exit,
                );
            }
            _ => unreachable!("splitting leaves no other statement in a kernel"),
        };
        self.out.line(line);
    }

    /// The threads in each group of the kernel being printed, if it has groups.
    pub(super) fn group_size(&self) -> Option<u64> {
        self.kernel?.lanes.filter(|_| self.dialect != Dialect::Fpga)
    }

    /// A thread's own array stays in registers only if its indices are constants.
    fn is_worth_unrolling(&self, stmt: &Stmt) -> bool {
        fn copies(stmt: &Stmt) -> Option<i128> {
            let inner = stmt.kind.blocks().flatten().try_fold(1, |most, inner| Some(copies(inner)?.max(most)))?;
            match &stmt.kind {
                Kind::For(each) => inner.checked_mul(each.end.as_int()? - each.start.as_int()?),
                Kind::Loop(_) | Kind::Barrier => None,
                _ => Some(inner),
            }
        }
        let is_own = |buffer: BufferId| {
            matches!(self.tables.buffers[buffer].space, Space::Local { .. })
                && !self.is_shared(buffer)
                && self.kernel_declares(buffer)
                && {
                    let (length, element) = self.extent(buffer);
                    length * self.tables.measure(element).0 <= REGISTER_BYTES
                }
        };
        copies(stmt).is_some_and(|copies| copies <= UNROLLED)
            && stmt.contains(&|kind| {
                let mut found = false;
                kind.each_buffer(&mut |buffer, _| found |= is_own(buffer));
                found
            })
    }

    fn assign(&mut self, place: String, op: Option<Op>, value: &Expr) -> String {
        let (printed, ty) = (self.expr(value), value.ty);
        let Some(op) = op else { return format!("{place} = {};", c_expr::bare(&printed)) };
        let updated = self.operation(op, ty, ty, &[place.clone(), printed.clone()]);
        match ["+", "-", "*", "&", "|", "^"].iter().find(|sign| updated == format!("({place} {sign} {printed})")) {
            Some(sign) => format!("{place} {sign}= {};", c_expr::bare(&printed)),
            None => format!("{place} = {};", c_expr::bare(&updated)),
        }
    }

    fn jump(&mut self, label: Label) -> String {
        match self.loops.last() {
            Some([exit, _]) if *exit == Some(label) => "break;".to_owned(),
            Some([_, next]) if *next == Some(label) => "continue;".to_owned(),
            _ => {
                self.label_count += usize::from(!self.labels.contains_key(&label));
                format!("goto done{};", self.labels.entry(label).or_insert(self.label_count))
            }
        }
    }

    fn labelled(&mut self, label: Label, body: &Block) {
        // C++ forbids a jump past a declaration into its scope.
        let needs_braces = body
            .iter()
            .any(|stmt| matches!(stmt.kind, Kind::Let(..) | Kind::Declare(_) | Kind::Array(_)))
            && body.iter().any(|stmt| stmt.contains(&|kind| matches!(kind, Kind::Break(target) if *target == label)));
        needs_braces.then(|| self.out.line("{"));
        body.iter().enumerate().for_each(|(at, stmt)| self.stmt(stmt, (at + 1 == body.len()).then_some(label)));
        needs_braces.then(|| self.out.line("}"));
        if let Some(number) = self.labels.remove(&label) {
            self.out.line(format!("done{number}:;"));
        }
    }

    fn repeat(&mut self, head: String, body: &Block, exit: Option<Label>) {
        let next = body.last().and_then(|last| if let Kind::Block(label, _) = last.kind { Some(label) } else { None });
        self.out.line(head);
        self.loops.push([exit, next]);
        self.block(body);
        self.loops.pop();
        self.out.line("}");
    }
}
