//! The `starpu` command.

mod emit;
mod machine;
mod models;
mod table;
mod trace;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// What to print, or what went wrong.
type Outcome = Result<String, Box<dyn std::error::Error>>;

/// Shows the machine, the timings that programs have stored, their traces, and the code that codelets become.
#[derive(Parser)]
#[command(name = "starpu", version)]
enum Command {
    /// List the workers, memories, links and toolkits, and say how to get what is missing.
    Machine(machine::Args),
    /// List the stored timings.
    Models(models::Args),
    /// Explain a trace that STARPU_TRACE wrote.
    Trace(trace::Args),
    /// Print the code that is generated for the codelets in a file.
    Emit(emit::Args),
}

fn read(path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn write(path: &Path, contents: &str) -> Result<(), String> {
    std::fs::write(path, contents).map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn json(value: &impl serde::Serialize) -> Outcome {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Machine(args) => machine::run(&args),
        Command::Models(args) => models::run(&args),
        Command::Trace(args) => trace::run(&args),
        Command::Emit(args) => emit::run(&args),
    };
    // A reader such as `head` may stop early.
    let print = |text: String| {
        std::io::stdout()
            .write_all(text.as_bytes())
            .or_else(|error| if error.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error.into()) })
    };
    outcome
        .and_then(print)
        .inspect_err(|error| eprintln!("starpu: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
