//! `starpu machine`

use serde::Serialize;
use starpu_core::{Isa, Runtime, Target};

use crate::Outcome;
use crate::table::{amount, table, time};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Machine {
    cpus: usize,
    instructions: String,
    devices: Vec<Device>,
    nvrtc: Option<String>,
    missing: Vec<Missing>,
}

#[derive(Serialize)]
struct Device {
    target: &'static str,
    index: usize,
    name: String,
    is_cpu: bool,
    memory_bytes: usize,
    latency_seconds: f64,
    bytes_per_second: f64,
}

#[derive(Serialize)]
struct Missing {
    name: &'static str,
    why: String,
    remedy: &'static str,
}

const REMEDIES: [(Target, &str); 3] = [
    (Target::Cuda, "Install NVIDIA's driver on a machine with one of their GPUs. No toolkit is needed."),
    (Target::OpenCl, "Install your GPU's OpenCL driver. To try OpenCL on the CPU: apt install pocl-opencl-icd"),
    (
        Target::Fpga,
        "Install the board's OpenCL runtime, or Intel's emulator: pip install intel-opencl-fpga-emu-rt intel-opencl-rt",
    ),
];
const GET_NVRTC: &str = "CUDA needs it, during the build or at run time: pip install --no-deps --target cuda nvidia-cuda-nvrtc==13.0.88, \
                         then set STARPU_NVRTC to cuda/nvidia/cu13/lib";

fn survey() -> starpu_core::Result<Machine> {
    let (rt, mut devices, mut missing) = (Runtime::new()?, Vec::new(), Vec::new());
    for (target, remedy) in REMEDIES {
        match rt.devices(target).and_then(|found| Ok(found.into_iter().zip(rt.links(target)?))) {
            Ok(found) => devices.extend(found.enumerate().map(|(index, (info, link))| Device {
                target: target.name(),
                index,
                name: info.name,
                is_cpu: info.is_cpu,
                memory_bytes: info.memory,
                latency_seconds: link.latency,
                bytes_per_second: link.bandwidth,
            })),
            Err(why) => missing.push(Missing { name: target.name(), why: why.to_string(), remedy }),
        }
    }
    let nvrtc = starpu_nvrtc::find().and_then(|found| {
        found.ok_or("it is not in STARPU_NVRTC, CUDA_PATH, CUDA_HOME or the system's folders".into())
    });
    missing.extend(nvrtc.clone().err().map(|why| Missing { name: "NVRTC", why, remedy: GET_NVRTC }));
    let (instructions, nvrtc) =
        (format!("{:?}", Isa::current()).to_lowercase(), nvrtc.ok().map(|path| path.display().to_string()));
    Ok(Machine { cpus: rt.cpus(), instructions, devices, nvrtc, missing })
}

pub fn run(args: &Args) -> Outcome {
    let machine = survey()?;
    if args.json {
        return crate::json(&machine);
    }
    let mut text = format!("cpu: {} workers, {}\n", machine.cpus, machine.instructions);
    text.extend(machine.nvrtc.map(|path| format!("NVRTC: {path}\n")));
    let row = |device: &Device| {
        let name = format!("{} {}: {}", device.target, device.index, device.name);
        [
            name,
            amount(device.memory_bytes as f64, "B"),
            time(device.latency_seconds),
            amount(device.bytes_per_second, "B/s"),
        ]
    };
    if !machine.devices.is_empty() {
        text += &format!("\n{}", table(["device", "memory", "latency", "bandwidth"], machine.devices.iter().map(row)));
    }
    if machine.devices.iter().any(|device| device.is_cpu) {
        text += "An OpenCL device that is the CPU takes only the tasks that ask for it, unless STARPU_OPENCL_ON_CPUS is 1.\n";
    }
    text.extend(
        machine.missing.iter().map(|Missing { name, why, remedy }| format!("\nNo {name}: {why}.\n  {remedy}\n")),
    );
    Ok(text)
}
