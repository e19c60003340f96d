//! `starpu emit`

use std::path::PathBuf;

use starpu_compiler::Emitted;
use starpu_nvrtc::Nvrtc;

use crate::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// A Rust file. It must hold the `#[device]` items that its codelets use.
    file: PathBuf,
    /// The code to print. PTX needs NVRTC.
    #[arg(long, value_enum)]
    target: Language,
    /// Only this codelet.
    #[arg(long, value_name = "NAME")]
    codelet: Option<String>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    Cpu,
    Cuda,
    Opencl,
    Fpga,
    Ptx,
}

fn ptx(source: &str, fast_math: bool) -> Outcome {
    let library = starpu_nvrtc::find()?.ok_or("PTX needs NVRTC, and `starpu machine` says how to get it")?;
    let arch =
        std::env::var("STARPU_CUDA_ARCH").ok().filter(|arch| !arch.is_empty()).unwrap_or(starpu_nvrtc::PORTABLE.into());
    Ok(String::from_utf8(Nvrtc::open(&library)?.compile(source, &arch, fast_math)?.ptx)?
        .trim_end_matches('\0')
        .to_owned())
}

pub fn run(args: &Args) -> Outcome {
    let (file, mut code) = (args.file.display(), Vec::new());
    let emitted = starpu_compiler::emit(&crate::read(&args.file)?, &file.to_string(), args.codelet.as_deref())
        .map_err(|error| format!("{file}:{error}"))?;
    for Emitted { name, sources, fast_math } in emitted {
        match &sources[if args.target == Language::Ptx { Language::Cuda } else { args.target } as usize] {
            source if source.is_empty() => {}
            source if args.target == Language::Ptx => code.push((name, ptx(source, fast_math)?)),
            source => code.push((name, source.clone())),
        }
    }
    if code.is_empty() {
        let which = args.codelet.as_ref().map_or("no codelet".into(), |name| format!("no codelet `{name}`"));
        Err(format!("{file} has {which} with that target in its `target` list").into())
    } else if args.json {
        crate::json(
            &code
                .iter()
                .map(|(name, source)| serde_json::json!({ "codelet": name, "source": source }))
                .collect::<Vec<_>>(),
        )
    } else {
        Ok(code.iter().map(|(name, source)| format!("// {name}\n{source}\n")).collect())
    }
}
