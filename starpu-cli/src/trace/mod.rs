//! `starpu trace`

mod export;
mod read;
mod summary;

use std::path::PathBuf;

use read::Trace;
use summary::Summary;

use crate::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The trace.
    file: PathBuf,
    /// Write one self-contained page, with a timeline to zoom into.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the task graph, for Graphviz.
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Outcome {
    if [&args.html, &args.dot]
        .into_iter()
        .flatten()
        .any(|output| output.canonicalize().is_ok_and(|output| Some(output) == args.file.canonicalize().ok()))
    {
        return Err(format!("writing to {} would replace the trace", args.file.display()).into());
    }
    let trace = Trace::parse(&crate::read(&args.file)?).map_err(|why| format!("{} {why}", args.file.display()))?;
    let summary = Summary::of(&trace);
    if let Some(path) = &args.html {
        crate::write(
            path,
            &export::html(&args.file.file_name().unwrap_or_default().to_string_lossy(), &trace, &summary)?,
        )?;
    }
    if let Some(path) = &args.dot {
        crate::write(path, &export::dot(&trace, &summary))?;
    }
    if args.json { crate::json(&summary) } else { Ok(summary.to_string()) }
}
