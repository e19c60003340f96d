//! Three dependent tasks on an FPGA, whose temporaries never leave it.

mod common;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use starpu::prelude::*;

#[codelet(target = "fpga", on_host(a, b))]
fn add_inputs(a: &[i32], b: &[i32], sum: &mut [i32]) {
    for i in parallel(0..sum.len()) {
        sum[i] = a[i] + b[i];
    }
}

#[codelet(target = "fpga")]
fn multiply(a: &[i32], b: &[i32], product: &mut [i32]) {
    for i in parallel(0..product.len()) {
        product[i] = a[i] * b[i];
    }
}

#[codelet(target = "fpga", on_host(sum))]
fn add_to_output(a: &[i32], b: &[i32], sum: &mut [i32]) {
    add_inputs(a, b, sum);
}

#[codelet(target = "fpga", on_host(a, b, c), scratch(t1, t2))]
fn fused(a: &[i32], b: &[i32], t1: &mut [i32], t2: &mut [i32], c: &mut [i32]) {
    add_inputs(a, b, t1);
    multiply(t1, t1, t2);
    add_inputs(t2, t2, c);
}

/// Computes `c = 2 (a + b)^2` on an FPGA, and prints the bytes that crossed its bus.
#[derive(Parser)]
struct Args {
    /// The number of elements.
    #[arg(long, default_value_t = 48)]
    size: usize,
    /// Use one task with scratch buffers, and not three.
    #[arg(long)]
    fused: bool,
    /// Load prebuilt images from this folder.
    #[arg(long, value_name = "FOLDER")]
    images: Option<PathBuf>,
    /// Write the sources for an offline compiler into this folder, and do nothing else.
    #[arg(long, value_name = "FOLDER")]
    export: Option<PathBuf>,
    /// Have the emulator build images into this folder first.
    #[arg(long, value_name = "FOLDER")]
    save_images: Option<PathBuf>,
    /// Changes nothing, since the default size is quick.
    #[arg(long)]
    quick: bool,
}

const NO_FPGA: &str = "Intel's emulator can stand in for one. From the checkout:
    scripts/test --fpga
    export OCL_ICD_VENDORS=$PWD/.tools/fpga/lib/libintelocl_emu.so CL_CONFIG_CPU_TARGET_ARCH=core-avx2";

fn main() -> starpu::Result<()> {
    let args = Args::parse();
    // The other two only call these.
    let with_kernels = [add_inputs::codelet(), multiply::codelet()];
    if let Some(folder) = &args.export {
        return with_kernels
            .iter()
            .try_for_each(|codelet| codelet.export_fpga_source(folder).map(|path| println!("{}", path.display())));
    }
    let rt = args.images.iter().fold(Runtime::builder(), |builder, folder| builder.fpga_images("*", folder)).build()?;
    let fpgas = rt
        .devices(Target::Fpga)
        .map_err(|why| starpu::Error::new(why.kind(), format_args!("there is no FPGA: {why}.\n{NO_FPGA}")))?;
    if let Some(folder) = &args.save_images {
        with_kernels.iter().try_for_each(|codelet| rt.save_fpga_image(codelet, folder).map(drop))?;
    }

    let (n, mut rng) = (args.size, fastrand::Rng::with_seed(1));
    let [a, b] = [(); 2].map(|()| (0..n).map(|_| rng.i32(0..100)).collect::<Vec<_>>());
    let mut wanted = vec![0; n];
    fused(&a, &b, &mut vec![0; n], &mut vec![0; n], &mut wanted);
    let (a, b, c, t1, t2) = (rt.register(a), rt.register(b), rt.register(vec![0; n]), rt.temporary(n), rt.temporary(n));
    let tasks = match args.fused {
        true => vec![("fused", fused::task(&a, &b, &t1, &t2, &c))],
        false => vec![
            ("t1 = a + b", add_inputs::task(&a, &b, &t1)),
            ("t2 = t1 * t1", multiply::task(&t1, &t1, &t2)),
            ("c = t2 + t2", add_to_output::task(&t2, &t2, &c)),
        ],
    };
    let start = Instant::now();
    for (name, task) in tasks {
        rt.submit(task.on_completion(move |_, _| println!("{name}: done after {:.2?}", start.elapsed())))?;
    }
    rt.wait_all()?;

    let (stats, c) = (rt.stats(), c.read()?);
    let (bytes_in, bytes_out) = (stats.bytes_in(Target::Fpga), stats.bytes_out(Target::Fpga));
    println!("c = {:?}", &c[..n.min(16)]);
    println!("{}: {bytes_in} bytes in, {bytes_out} bytes out", fpgas[0].name);
    let others = bytes_in + bytes_out - 12 * n as u64;
    println!("a, b and c take {} bytes, so the temporaries moved {others}", 12 * n);
    common::check(*c == wanted && others == 0, "c differs from the direct call's, or a temporary crossed the bus")
}
