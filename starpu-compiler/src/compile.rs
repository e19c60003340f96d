//! The pipeline, from a typed function to the text of each target.

use crate::back::dialect::Dialect;
use crate::back::{c, join, rust, rust_host};
use crate::error::{Error, Result};
use crate::expand::options::{Mode, Options};
use crate::front::hir::{Function, Key, Library, Ty};
use crate::front::items::hash;
use crate::ir::*;
use crate::limits::SHARED_BYTES;
use crate::lower::{Lowered, lower};
use crate::plan::split::{Kernel, split};
use crate::plan::{cost, lanes, tidy};
use crate::prim::Prim;
use crate::prove::{Proved, prove};

/// One codelet, for one choice of its generic types.
#[derive(Default)]
pub struct Variant {
    pub name: String,
    /// Rust, CUDA C, OpenCL C, and OpenCL C for FPGAs. Empty for a target that was not asked for.
    pub sources: [String; 4],
    /// The Rust functions `estimate`, and `device` if there are devices.
    pub host: String,
    /// Each kernel's name, and whether it can fail.
    pub kernels: Vec<(String, bool)>,
    pub stamp: String,
    pub sites: Vec<String>,
    pub report: String,
    /// A `Needs`, as Rust.
    pub needs: String,
    pub always_ends: bool,
    /// The codelets that it calls, and each variant of them that it does.
    pub callees: Vec<Key>,
    pub calls: Vec<(usize, usize)>,
}

/// Lowers and checks a function. Each of `params` is a name, and whether it is `mut` data.
pub fn check(
    library: &Library,
    function: &Function,
    generics: &[Ty],
    params: &[(String, bool)],
) -> Result<(Lowered, Proved)> {
    let mut lowered = lower(library, function, generics, params)?;
    tidy::remove_dead_code(&lowered.tables, &mut lowered.body, true);
    let proved = prove(&mut lowered.tables, &mut lowered.body)?;
    Ok((lowered, proved))
}

pub fn compile(
    library: &Library,
    function: &Function,
    generics: &[Ty],
    params: &[(String, bool)],
    options: &Options,
    name: String,
) -> Result<Variant> {
    let (Lowered { mut tables, mut body }, Proved { mut report, overwrites }) =
        check(library, function, generics, params)?;
    check_reductions(&tables, &body, options)?;
    // The estimate may need what the code itself does not.
    let whole = without_facts(&body);
    tidy::remove_dead_code(&tables, &mut body, false);
    let is_for_cpu = options.targets[0] && options.versions[0].is_none();
    let mut on_cpu = body.clone();
    let plans = match options.vectorize {
        Some(false) => lanes::Plans::new(),
        _ if !is_for_cpu => lanes::Plans::new(),
        wanted => lanes::plan(&mut tables, &mut on_cpu, wanted.is_some()),
    };
    let mut host = rust::estimate(&tables, &whole, &plans, &overwrites);
    each_stmt(&body, &mut |stmt| match &stmt.kind {
        Kind::Parallel(each) if is_for_cpu && !each.fallback && each.kind != Parallelism::Lanes => {
            let form = if plans.contains_key(&stmt.id) { "vector" } else { "scalar" };
            report += &format!("{}:{}: loop on the CPU: {form}\n", tables.files[stmt.at.file], stmt.at.line);
        }
        _ => {}
    });
    let mut variant = Variant { name, report, always_ends: cost::always_ends(&tables, &body), ..Variant::default() };
    each_stmt(&body, &mut |stmt| {
        if let Kind::Call(call) = &stmt.kind {
            variant.calls.push(call.callee)
        }
    });
    if is_for_cpu {
        // What a sweep captures must keep its name.
        let (sweeps, mut captured) = (plans.values().filter_map(|plan| plan.sweep.as_ref()), Vec::new());
        sweeps.for_each(|sweep| sweep.each_need(&mut |var| captured.push(var)));
        tidy::fold_temporaries(&tables, &mut on_cpu, &captured);
        variant.sources[0] = rust::cpu(&tables, &on_cpu, &plans);
    }
    if options.has_devices() {
        let mut split = split(&mut tables, body);
        let passed: Vec<_> = split.kernels.iter().flat_map(|kernel| kernel.vars.iter().copied()).collect();
        tidy::fold_temporaries(&tables, &mut split.host, &passed);
        host += &rust_host::device(&tables, &split);
        variant.needs = needs(&tables, &split.kernels, options.fast_math)?;
        variant.kernels = split
            .kernels
            .iter()
            .enumerate()
            .map(|(index, kernel)| (c::kernel_name(&variant.name, index), kernel.built.fallible))
            .collect();
        for (target, dialect) in
            (1..).zip([Dialect::Cuda, Dialect::OpenCl, Dialect::Fpga]).filter(|(target, _)| options.targets[*target])
        {
            variant.sources[target] = c::source(&tables, &split.kernels, &variant.name, dialect, options.fast_math);
        }
        if options.targets[3] {
            variant.stamp = format!("sp_source_{:016x}", hash(&variant.sources[3]));
            variant.sources[3] += &format!("\n{} {}() {{}}\n", Dialect::Fpga.kernel(1), variant.stamp);
        }
    }
    Ok(Variant {
        host,
        sites: tables.sites.into_iter().map(|site| site.message).collect(),
        callees: tables.callees,
        ..variant
    })
}

fn without_facts(body: &Block) -> Block {
    let mut body = body.clone();
    rewrite(&mut body, &mut |stmt, into| into.extend((!matches!(stmt.kind, Kind::Assume(_))).then_some(stmt)));
    body
}

/// A `reduce(..)` argument is a private copy, so anything but its own accumulation would give another answer.
fn check_reductions(tables: &Tables, body: &Block, options: &Options) -> Result<()> {
    let mut result = Ok(());
    each_stmt(body, &mut |stmt| {
        stmt.kind.each_buffer(&mut |buffer, _| {
            let Buffer { name, space: Space::Data { .. }, .. } = &tables.buffers[buffer] else { return };
            let Some(Mode::Reduce(word, op)) = options.mode(name) else { return };
            let accumulates = match &stmt.kind {
                Kind::Assign(Target::Memory(_), own, _) | Kind::Atomic(_, own, _) => {
                    own.and_then(Op::merger) == Some(*op)
                }
                other => matches!(other, Kind::Call(_)),
            };
            if !accumulates && result.is_ok() {
                let problem =
                    format!("`{name}` is a `{word}` reduction, so the codelet may only accumulate into it in that way");
                result = Err(Error::new(stmt.at.span, problem, "use `commute(..)` for other updates"));
            }
        });
    });
    result
}

fn needs(tables: &Tables, kernels: &[Kernel], fast_math: bool) -> Result<String> {
    fn has_f64(tables: &Tables, layout: &Layout) -> bool {
        match layout {
            Layout::Scalar(prim) => *prim == Prim::F64,
            Layout::Struct(id) => tables.structs[*id].fields.iter().any(|field| has_f64(tables, &field.1)),
            Layout::Array(item, _) => has_f64(tables, item),
        }
    }
    let (mut doubles, mut atomics, mut division, mut singles, mut lanes, mut shared) =
        (false, false, false, false, 0, 0);
    for Kernel { built, .. } in kernels {
        each_stmt(&built.body, &mut |stmt| {
            stmt.kind.each_buffer(&mut |buffer, _| doubles |= has_f64(tables, &tables.buffers[buffer].element));
            atomics |= matches!(&stmt.kind, Kind::Atomic(_, Some(_), value) if value.ty.bytes() == 8);
            singles |= matches!(&stmt.kind, Kind::Assign(_, Some(_), value) | Kind::Atomic(_, Some(_), value) if value.ty == Prim::F32);
            for expr in stmt.kind.exprs() {
                expr.each(&mut |expr| {
                    doubles |= expr.ty == Prim::F64;
                    singles |= matches!(&*expr.node, Node::Op(_, args) if expr.ty == Prim::F32 || args.iter().any(|arg| arg.ty == Prim::F32));
                    division |= expr.ty == Prim::F32 && matches!(*expr.node, Node::Op(Op::Div | Op::Math("sqrt"), _));
                });
            }
        });
        let in_memory = built.shared.iter().filter(|&buffer| built.per_lane.iter().all(|array| array.0 != *buffer));
        let bytes: u64 = in_memory.map(|&buffer| tables.bytes(buffer).next_multiple_of(16)).sum();
        if bytes > SHARED_BYTES {
            let problem = format!(
                "the arrays of this group take {bytes} bytes of shared memory, and the limit is {SHARED_BYTES}"
            );
            return Err(Error::new(
                built.body[0].at.span,
                problem,
                "use smaller tiles; an array that is indexed only by the lane takes none",
            ));
        }
        (lanes, shared) = (built.lanes.unwrap_or(0).max(lanes), bytes.max(shared));
    }
    let flags = [
        ("f64", doubles),
        ("atomics64", atomics),
        ("exact_division", division && !fast_math),
        ("denormals", singles && !fast_math),
    ];
    Ok(format!(
        "Needs {{ {}, lanes: {lanes}, shared_bytes: {shared} }}",
        join(flags.map(|(name, needed)| format!("{name}: {needed}")))
    ))
}
