//! The host side of a codelet's device versions, in Rust. One function serves every kind of device.

use std::collections::BTreeSet;

use super::join;
use super::rust::{Printer, outer_buffers};
use super::rust_expr::Rust;
use crate::ir::*;
use crate::plan::split::{Kernel, Split};
use crate::prim::Prim;

/// The buffers that a kernel is passed. A table is in its source instead.
pub fn parameters<'k>(tables: &'k Tables, kernel: &'k Kernel) -> impl Iterator<Item = BufferId> {
    kernel.buffers.iter().copied().filter(|&buffer| !matches!(tables.buffers[buffer].space, Space::Table { .. }))
}

pub fn device(tables: &Tables, split: &Split) -> String {
    let (rust, mut body) = (Rust(tables), Vec::new());
    let mut buffers: BTreeSet<_> = split.kernels.iter().flat_map(|kernel| parameters(tables, kernel)).collect();
    buffers.extend(outer_buffers(tables, &split.host).into_iter().chain(split.frame.iter().copied()));
    let (mut printer, mut frame) = (Printer { split: Some(split), ..Printer::new(tables) }, 0);
    for buffer in buffers {
        let (name, space, bytes) = (rust.buffer(buffer), &tables.buffers[buffer].space, tables.bytes(buffer));
        match space {
            Space::Alias => continue,
            Space::Data { view, .. } => body.push(format!("let {name} = views[{view}];")),
            _ => body.push(format!("let {name} = frame.at({frame}, 1, 1, 1, 0);")),
        }
        if let Space::Argument { .. } | Space::Table { .. } = space {
            body.push(format!("on.upload({name}, {}.cast(), {bytes})?;", printer.host_pointer(buffer)));
        }
        frame += if space.length().is_some() { bytes.max(1).next_multiple_of(16) } else { 0 };
    }
    printer.out.line("pub unsafe fn device(values: *mut u8, views: &[View], on: &mut Launcher<'_>) -> Result<()> {");
    printer.out.line("unsafe {");
    (frame > 0)
        .then(|| format!("let frame = on.frame({frame})?;"))
        .into_iter()
        .chain(body)
        .for_each(|line| printer.out.line(line));
    printer.block(&split.host);
    ["Ok(())", "}", "}"].into_iter().for_each(|line| printer.out.line(line));
    printer.out.text
}

/// A launch or a fetch.
pub(super) fn stmt(rust: Rust<'_>, split: &Split, kind: &Kind) -> String {
    match kind {
        Kind::Fetch(var, cell) => match (rust.var(*var), rust.0.vars[*var].ty, rust.buffer(*cell)) {
            (name, Prim::Bool, cell) => format!("let {name} = on.fetch({cell})? != [0u8];"),
            (name, ty, cell) => format!("let {name} = {}::from_ne_bytes(on.fetch({cell})?);", ty.name()),
        },
        Kind::Launch(launch) => {
            let Launch { kernel: index, counts, lanes, width, reduces, in_order, fallback, blocks } = &**launch;
            let counts =
                join((0..3).map(|axis| {
                    counts.get(axis).map_or("1".to_owned(), |count| format!("{} as u64", rust.expr(count)))
                }));
            let shape = format!(
                "Shape {{ counts: [{counts}], lanes: {} as u32, width: {width}, reduces: {reduces}, in_order: {} }}",
                rust.expr(lanes),
                rust.expr(in_order)
            );
            let value = |&var: &VarId| match rust.0.vars[var].ty {
                Prim::Bool => format!("KernelArg::value([{} as u8])", rust.var(var)),
                _ => format!("KernelArg::value({}.to_ne_bytes())", rust.var(var)),
            };
            let kernel = &split.kernels[*index];
            let args = join(
                parameters(rust.0, kernel)
                    .map(|buffer| format!("KernelArg::data({})", rust.buffer(buffer)))
                    .chain(kernel.vars.iter().map(value)),
            );
            format!(
                "{}let {} = on.launch(&PROGRAM, {index}, {shape}, &[{args}])? as usize;",
                if *fallback { "PROGRAM.note_fallback(); " } else { "" },
                blocks.map_or("_".to_owned(), |var| rust.var(var))
            )
        }
        _ => unreachable!("called on launches and fetches"),
    }
}
