//! Splits a codelet into kernels, and the host code that launches them.
//!
//! Each parallel loop is a kernel. Serial code that touches data becomes one-thread kernels, and the rest stays on
//! the host. A variable that a kernel sets lives in a *cell* of device memory, from which the host fetches it only
//! when its own control flow needs it. The serial kernel after a reduction also merges its parts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::kernels::{self, Built};
use crate::ir::*;
use crate::prim::Prim;

/// A one-thread kernel keeps an array of more bytes than this in the frame, since threads have little of their own.
const LARGE_ARRAY: u64 = 1024;

pub struct Kernel {
    pub vars: Vec<VarId>,
    pub buffers: Vec<BufferId>,
    pub built: Built,
}

pub struct Split {
    pub host: Block,
    pub kernels: Vec<Kernel>,
    /// The buffers in the task's own device memory: cells, partial results and the host's arrays.
    pub frame: BTreeSet<BufferId>,
}

struct Splitter<'t> {
    tables: &'t mut Tables,
    /// The variables that kernels set.
    on_device: BTreeSet<VarId>,
    /// How many statements use each variable.
    mentions: HashMap<VarId, usize>,
    cells: BTreeMap<VarId, BufferId>,
    /// What the host runs once the kernel that is being gathered is launched.
    after_run: Block,
    /// The reductions that it merges first, and the number of blocks that left parts.
    unmerged: Option<(Vec<kernels::Partial>, VarId)>,
    kernels: Vec<Kernel>,
    frame: BTreeSet<BufferId>,
}

pub fn split(tables: &mut Tables, body: Block) -> Split {
    let (on_device, mentions, cells, kernels, frame) = Default::default();
    let mut splitter = Splitter {
        tables,
        on_device,
        mentions: mentions_in(&body, mentions),
        cells,
        after_run: Vec::new(),
        unmerged: None,
        kernels,
        frame,
    };
    while splitter.mark(&body) {}
    let host = splitter.block(body);
    Split { host, kernels: splitter.kernels, frame: splitter.frame }
}

fn mentions_in(block: &[Stmt], mut counts: HashMap<VarId, usize>) -> HashMap<VarId, usize> {
    each_stmt(block, &mut |stmt| stmt.kind.each_mention(&mut |var| *counts.entry(var).or_insert(0) += 1));
    counts
}

fn touches_data(stmt: &Stmt) -> bool {
    stmt.contains(&|kind| {
        let mut touches = false;
        kind.each_buffer(&mut |_, _| touches = true);
        touches
    })
}

/// Whether the host must run the statement itself. A mere jump is its own business too.
fn steers(stmt: &Stmt) -> bool {
    stmt.contains(&|kind| matches!(kind, Kind::Parallel(_) | Kind::Call(_) | Kind::Bind(..)))
        || !touches_data(stmt)
            && !stmt.contains(&|kind| matches!(kind, Kind::Loop(_) | Kind::For(_)))
            && !stmt.exits().is_empty()
}

impl Splitter<'_> {
    fn needs_device(&self, stmt: &Stmt) -> bool {
        touches_data(stmt)
            || stmt.contains(&|kind| {
                let mut found = false;
                kind.each_mention(&mut |var| found |= self.on_device.contains(&var));
                found
            })
    }

    /// Marks the variables that kernels set. Returns whether it found more.
    fn mark(&mut self, block: &Block) -> bool {
        let before = self.on_device.len();
        for stmt in block {
            if !matches!(stmt.kind, Kind::Parallel(_)) && steers(stmt) {
                stmt.kind.blocks().for_each(|inner| _ = self.mark(inner));
            } else if let Kind::Parallel(each) = &stmt.kind {
                self.on_device.extend(each.reductions.iter().map(|reduction| reduction.0));
            } else if self.needs_device(stmt) {
                self.on_device.extend(assigned_vars(std::slice::from_ref(stmt)));
                self.on_device.extend(if let Kind::Let(var, _) = stmt.kind { Some(var) } else { None });
            }
        }
        self.on_device.len() > before
    }

    /// An array in the frame.
    fn scratch(&mut self, name: &str, ty: Prim, length: u64) -> BufferId {
        let buffer = self.tables.buffer(name, Layout::Scalar(ty), Space::Local { length });
        self.frame.insert(buffer);
        buffer
    }

    fn cell(&mut self, var: VarId) -> Access {
        if !self.cells.contains_key(&var) {
            let Var { name, ty, .. } = self.tables.vars[var].clone();
            let cell = self.scratch(&format!("{name}_cell"), ty, 1);
            self.cells.insert(var, cell);
        }
        Access::element(self.cells[&var], Expr::index(0))
    }

    fn block(&mut self, block: Block) -> Block {
        // `run` gathers the statements of the next one-thread kernel.
        let (mut host, mut run) = (Vec::new(), Vec::new());
        for stmt in block {
            match stmt.kind {
                Kind::Array(buffer) if self.tables.buffers[buffer].space != Space::Alias => {
                    _ = self.frame.insert(buffer)
                }
                Kind::Declare(var) if self.on_device.contains(&var) => run.push(Stmt {
                    kind: Kind::Assign(Target::Var(var), None, Expr::number(0, self.tables.vars[var].ty)),
                    ..stmt
                }),
                _ if steers(&stmt) => self.steer(stmt, &mut run, &mut host),
                _ if self.needs_device(&stmt) => {
                    let jumps = !stmt.exits().is_empty();
                    run.push(stmt);
                    if jumps {
                        self.flush(&mut run, &mut host);
                    }
                }
                // In the kernel it fails in its turn, and the host, which checks again after the launch, stops too.
                Kind::Check(..) if !run.is_empty() => {
                    self.after_run.push(stmt.clone());
                    run.push(stmt);
                }
                _ => {
                    // It goes ahead of the kernel that is being gathered, unless it could be seen to.
                    let one = std::slice::from_ref(&stmt);
                    if !assigned_vars(one).is_empty()
                        || !stmt.exits().is_empty()
                        || stmt.contains(&|kind| matches!(kind, Kind::Loop(_) | Kind::For(_) | Kind::Check(..)))
                    {
                        self.flush(&mut run, &mut host);
                    }
                    host.push(stmt);
                }
            }
        }
        self.flush(&mut run, &mut host);
        host
    }

    /// Adds a statement that the host runs, after fetching what it reads.
    fn steer(&mut self, mut stmt: Stmt, run: &mut Block, host: &mut Block) {
        for expr in stmt.kind.exprs_mut().into_iter().filter(|expr| expr.any(|node| matches!(node, Node::Load(_)))) {
            *expr = expr.map(&mut |expr| {
                if !matches!(*expr.node, Node::Load(_)) {
                    return expr;
                }
                let var = self.tables.var("", expr.ty, false);
                self.on_device.insert(var);
                self.mentions.insert(var, 1);
                run.push(self.tables.stmt(stmt.at, Kind::Let(var, expr)));
                self.tables.read(var)
            });
        }
        let mut wanted = BTreeSet::new();
        stmt.kind.each_read(&mut |var| wanted.extend(self.on_device.get(&var).copied()));
        // A loop does not read what it reduces, so the first values of that can wait for the merge.
        let can_wait = |earlier: &Stmt| match (&earlier.kind, &stmt.kind) {
            (Kind::Assign(Target::Var(var), None, value), Kind::Parallel(each)) => {
                value.is_literal() && !wanted.contains(var) && each.reductions.iter().any(|total| total.0 == *var)
            }
            _ => false,
        };
        if !run.iter().all(can_wait) {
            self.flush(run, host);
        }
        for var in wanted {
            let cell = self.cell(var).buffer;
            host.push(self.tables.stmt(stmt.at, Kind::Fetch(var, cell)));
        }
        if let Kind::Parallel(each) = stmt.kind {
            return self.parallel(*each, stmt.at, run, host);
        }
        stmt.kind.blocks_mut().for_each(|inner| *inner = self.block(std::mem::take(inner)));
        host.push(stmt);
    }

    /// Launches the gathered statements as a one-thread kernel.
    fn flush(&mut self, run: &mut Block, host: &mut Block) {
        let Some(at) = run.first().map(|first| first.at) else { return };
        let (mut body, inside) = (Vec::new(), mentions_in(run, HashMap::new()));
        let exits: Vec<Label> = run.iter().flat_map(Stmt::exits).collect::<BTreeSet<_>>().into_iter().collect();
        let (exit, end) = (self.tables.var("exit", Prim::U32, true), self.tables.id());
        if !exits.is_empty() {
            self.on_device.insert(exit);
            body.push(self.tables.stmt(at, Kind::Assign(Target::Var(exit), None, Expr::int(0, Prim::U32))));
        }
        for stmt in std::mem::take(run) {
            let shared = stmt
                .kind
                .defines()
                .pop()
                .filter(|var| matches!(stmt.kind, Kind::Let(..)) && self.mentions.get(var) != inside.get(var));
            body.push(stmt);
            body.extend(shared.map(|var| self.save(var, at)));
        }
        rewrite(&mut body, &mut |stmt, into| match stmt.kind {
            Kind::Array(buffer) if self.tables.bytes(buffer) > LARGE_ARRAY => _ = self.frame.insert(buffer),
            Kind::Break(label) if let Some(code) = exits.iter().position(|exit| *exit == label) => {
                let code = Expr::int(code as i128 + 1, Prim::U32);
                into.extend(
                    [Kind::Assign(Target::Var(exit), None, code), Kind::Break(end)]
                        .map(|kind| self.tables.stmt(stmt.at, kind)),
                );
            }
            _ => into.push(stmt),
        });
        let changed = assigned_vars(&body);
        let mut body = if exits.is_empty() { body } else { vec![self.tables.stmt(at, Kind::Block(end, body))] };
        body.extend(changed.into_iter().map(|var| self.save(var, at)));
        let built = kernels::serial(self.tables, body, at);
        let launch = match self.unmerged.take() {
            None => self.launch(built, at),
            Some((partials, blocks)) => {
                let built = kernels::merge_before(self.tables, built, &partials, blocks, at);
                Launch { in_order: Expr::truth(false), ..self.launch(built, at) }
            }
        };
        host.push(self.tables.stmt(at, Kind::Launch(Box::new(launch))));
        host.append(&mut self.after_run);
        if !exits.is_empty() {
            let cell = self.cell(exit).buffer;
            host.push(self.tables.stmt(at, Kind::Fetch(exit, cell)));
        }
        for (code, label) in (1..).zip(exits) {
            let jump = vec![self.tables.stmt(at, Kind::Break(label))];
            host.push(
                self.tables
                    .stmt(at, Kind::If(self.tables.read(exit).equals(&Expr::int(code, Prim::U32)), jump, Vec::new())),
            );
        }
    }

    fn save(&mut self, var: VarId, at: Place) -> Stmt {
        let cell = self.cell(var);
        self.tables.stmt(at, Kind::Assign(Target::Memory(cell), None, self.tables.read(var)))
    }

    fn parallel(&mut self, mut each: Parallel, at: Place, run: &mut Block, host: &mut Block) {
        // The kernel takes these as parameters of their own, whatever it takes them from.
        for value in
            each.axes.iter_mut().map(|axis| &mut axis.1).chain([&mut each.in_order]).filter(|value| !value.is_literal())
        {
            if value.as_var().is_none_or(|var| self.on_device.contains(&var)) {
                let var = self.tables.var(if value.ty == Prim::Bool { "in_order" } else { "count" }, value.ty, false);
                host.push(self.tables.stmt(at, Kind::Let(var, std::mem::replace(value, self.tables.read(var)))));
            }
        }
        let in_order = each.in_order.clone();
        each_lanes_mut(&mut each.body, &in_order);
        let partials: Vec<_> = (each.reductions.clone().into_iter())
            .map(|(var, op)| {
                let Var { name, ty, .. } = self.tables.vars[var].clone();
                kernels::Partial {
                    var,
                    op,
                    parts: self.scratch(&format!("{name}_parts"), ty, kernels::MAX_PARTS),
                    total: self.tables.var("", ty, false),
                }
            })
            .collect();
        let counts = each.axes.iter().map(|axis| axis.1.clone()).collect();
        let blocks = (!partials.is_empty()).then(|| self.tables.var("blocks", Prim::Usize, false));
        let fallback = each.fallback;
        let built = kernels::parallel(self.tables, each, &partials, at, host);
        let width = built.shortcut.map_or(1, |shortcut| shortcut.1);
        let (lanes, reduces) = (Expr::index(built.lanes.unwrap_or(0)), built.merges);
        let launch = Launch { counts, lanes, width, reduces, in_order, fallback, blocks, ..self.launch(built, at) };
        host.push(self.tables.stmt(at, Kind::Launch(Box::new(launch))));
        for &kernels::Partial { var, op, total, .. } in &partials {
            run.push(self.tables.stmt(at, Kind::Assign(Target::Var(var), Some(op), self.tables.read(total))));
        }
        self.unmerged = blocks.map(|blocks| (partials, blocks));
    }

    /// Gives a kernel its parameters, and loads the cells that it reads. Returns a launch of one thread.
    fn launch(&mut self, mut built: Built, at: Place) -> Launch {
        let (mut own, mut vars, mut prologue) = (BTreeSet::new(), Vec::new(), Vec::new());
        each_stmt(&built.body, &mut |stmt| own.extend(stmt.kind.defines()));
        for var in mentions_in(&built.body, HashMap::new())
            .into_keys()
            .filter(|var| !own.contains(var))
            .collect::<BTreeSet<_>>()
        {
            if !self.on_device.contains(&var) {
                vars.push(var);
                continue;
            }
            let value = Expr::load(self.cell(var), self.tables.vars[var].ty);
            let kinds = if self.tables.vars[var].mutable {
                vec![Kind::Declare(var), Kind::Assign(Target::Var(var), None, value)]
            } else {
                vec![Kind::Let(var, value)]
            };
            prologue.extend(kinds.into_iter().map(|kind| self.tables.stmt(at, kind)));
        }
        built.body.splice(..0, prologue);
        super::tidy::fold_temporaries(self.tables, &mut built.body, &[]);

        let (mut buffers, mut declared) = (BTreeSet::new(), built.shared.iter().copied().collect::<BTreeSet<_>>());
        each_stmt(&built.body, &mut |stmt| match stmt.kind {
            Kind::Array(buffer) => _ = declared.insert(buffer),
            _ => stmt.kind.each_buffer(&mut |buffer, _| _ = buffers.insert(buffer)),
        });
        self.kernels.push(Kernel { vars, buffers: buffers.difference(&declared).copied().collect(), built });
        Launch {
            kernel: self.kernels.len() - 1,
            counts: vec![Expr::index(1)],
            lanes: Expr::index(0),
            width: 1,
            reduces: false,
            in_order: Expr::truth(true),
            fallback: false,
            blocks: None,
        }
    }
}

/// Has the `lanes` loops in a body go by the same flag as their `groups` loop.
fn each_lanes_mut(body: &mut Block, in_order: &Expr) {
    rewrite(body, &mut |mut stmt, into| {
        if let Kind::Parallel(lanes) = &mut stmt.kind {
            lanes.in_order = in_order.clone();
        }
        into.push(stmt);
    });
}
