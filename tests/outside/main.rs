//! Crates of a user's, built by cargo outside the checkout.

#[path = "../common/mod.rs"]
mod common;

mod generator;
mod random;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::RwLock;

use starpu::Target;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The crates share a target folder. A test that changes its NVRTC has it alone, or all would rebuild it in turns.
static TARGET: RwLock<()> = RwLock::new(());

/// A crate whose one dependency is `starpu`.
struct Crate {
    name: String,
    folder: tempfile::TempDir,
    target: PathBuf,
}

impl Crate {
    fn new(name: &str, edition: u32, source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '{edition}'\n[dependencies]\nstarpu = {{ path = '{ROOT}' }}\n\
             [profile.dev]\ndebug = false\nincremental = false\noverflow-checks = false\n[workspace]\n"
        );
        std::fs::create_dir(folder.path().join("src")).unwrap();
        std::fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
        std::fs::write(folder.path().join("src/main.rs"), source).unwrap();
        std::fs::copy(Path::new(ROOT).join("Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
        Self { name: name.into(), folder, target: Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside") }
    }

    fn cargo(&self, command: &[&str], nvrtc: Option<&Path>) -> Output {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(command)
            .current_dir(&self.folder)
            .env("CARGO_TARGET_DIR", &self.target)
            .env("CARGO_NET_OFFLINE", "true");
        cargo.env("STARPU_NVRTC", nvrtc.unwrap_or("none".as_ref())).output().unwrap()
    }

    fn build(&self, nvrtc: Option<&Path>) -> Command {
        succeeded(self.cargo(&["build"], nvrtc));
        Command::new(self.target.join("debug").join(&self.name))
    }
}

#[track_caller]
fn succeeded(output: Output) -> String {
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

#[track_caller]
fn failed(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn nvrtc_folder() -> Option<&'static Path> {
    let folder = starpu::BUILD_NVRTC.and_then(|library| Path::new(library).parent());
    if folder.is_none() {
        assert!(
            std::env::var_os("STARPU_TEST_TARGETS").is_none_or(|targets| !targets.to_string_lossy().contains("cuda")),
            "NVRTC is required"
        );
        common::skip("compiling with NVRTC", "the build did not find it");
    }
    folder
}

/// The README's program, with its task on the target that the first argument names.
fn first_program() -> String {
    let program = include_str!("../../README.md").split("```rust\n").nth(1).unwrap().split("```").next().unwrap();
    let placed = "rt.submit(std::env::args().skip(1).fold(axpy::task(3.0, &x, &y), |task, target| task.on(target.parse().unwrap())))";
    assert!(program.contains("rt.submit(axpy::task(3.0, &x, &y))"));
    program.replace("rt.submit(axpy::task(3.0, &x, &y))", placed)
}

#[test]
fn the_first_program_runs_with_and_without_toolkits() {
    let _alone = TARGET.write();
    let user = Crate::new("first", 2024, &first_program());
    let holds_ptx = |program: &Command| {
        std::fs::read(program.get_program()).unwrap().windows(26).any(|bytes| bytes == b".visible .entry axpy_kerne")
    };
    assert!(!holds_ptx(&user.build(None)));
    let run = |variables: &[(&str, &str)], target: Option<Target>| {
        user.build(None).envs(variables.iter().copied()).args(target.map(Target::name)).output().unwrap()
    };
    for target in common::targets().filter(|target| *target != Target::Fpga) {
        succeeded(run(&[], Some(target)));
    }

    let summaries =
        succeeded(run(&[("STARPU_WORKER_STATS", "1"), ("STARPU_BUS_STATS", "1"), ("STARPU_SCHED", "dmdas")], None));
    assert!(
        summaries.contains("starpu: workers") && summaries.contains("cpu 0") && summaries.contains("starpu: links")
    );
    let blocked = succeeded(run(&[("STARPU_HOME", "/dev/null"), ("STARPU_SCHED", "eager")], None));
    assert_eq!(blocked.matches("warning").count(), 1, "{blocked}");

    let bare = [
        ("LD_LIBRARY_PATH", ""),
        ("OCL_ICD_VENDORS", "/nowhere"),
        ("CUDA_VISIBLE_DEVICES", ""),
        ("STARPU_NVRTC", "none"),
    ];
    succeeded(run(&bare, None));
    assert!(failed(run(&bare, Some(Target::Cuda))).contains("no worker can run `axpy`: "));
    assert!(failed(run(&bare, Some(Target::OpenCl))).contains("OpenCL"));
    for variable in [
        "STARPU_NCPU",
        "STARPU_NCUDA",
        "STARPU_NOPENCL",
        "STARPU_NFPGA",
        "STARPU_OPENCL_ON_CPUS",
        "STARPU_LIMIT_CUDA_MEM",
        "STARPU_CPU_ISA",
        "STARPU_SCHED",
        "STARPU_CALIBRATE",
        "STARPU_WORKER_STATS",
        "STARPU_BUS_STATS",
    ] {
        assert!(failed(run(&[(variable, "-2")], None)).contains(&format!("{variable} is \"-2\", but must be")));
    }

    assert!(failed(user.cargo(&["build"], Some(user.folder.path()))).contains("STARPU_NVRTC"));
    if let Some(nvrtc) = nvrtc_folder() {
        assert!(holds_ptx(&user.build(Some(nvrtc))));
    }
}

#[test]
fn a_failure_that_nobody_collected_is_printed() {
    let _shared = TARGET.read();
    let source = "fn main() { let rt = starpu::Runtime::new().unwrap(); rt.submit(starpu::Task::closure((), |()| Err(\"unseen\"))).unwrap(); }";
    assert!(
        succeeded(Crate::new("silent", 2024, source).build(nvrtc_folder()).output().unwrap())
            .contains("nobody collected: task `closure` failed on cpu: unseen")
    );
}

#[test]
fn expansion_is_quiet_under_strict_lints_in_both_editions() {
    let _shared = TARGET.read();
    for edition in [2021, 2024] {
        let user = Crate::new("strict", edition, include_str!("strict.rs"));
        succeeded(user.cargo(&["clippy", "--", "-D", "warnings"], nvrtc_folder()));
        succeeded(user.build(nvrtc_folder()).output().unwrap());
    }
}

#[test]
fn code_past_the_limits_is_refused_and_code_within_them_compiles() {
    let _shared = TARGET.read();
    let codelet =
        |name: &str, value: String| format!("#[starpu::codelet] fn {name}(x: &mut [u32]) {{ x[0] = {value}; }}\n");
    let calls = |name: &str, depth: usize, body: &str| {
        let level = |k: usize| {
            format!(
                "#[starpu::device] fn {name}{}(v: u32) -> u32 {{ {} }}\n",
                k + 1,
                body.replace('f', &format!("{name}{k}"))
            )
        };
        format!("#[starpu::device] fn {name}0(v: u32) -> u32 {{ v }}\n")
            + &(0..depth).map(level).collect::<String>()
            + &codelet(name, format!("{name}{depth}(x[1])"))
    };
    let nested = |depth: usize| {
        let branches = (0..depth / 7).map(|k| format!("if x[1] == {k} {{ 1 }} else ")).collect::<String>() + "{ 0 }";
        codelet("brackets", format!("{}1{}", "(".repeat(depth), ")".repeat(depth)))
            + &codelet("chain", "x[1] + ".repeat(depth / 2) + "1")
            + &codelet("branches", branches)
    };
    let within = nested(240) + &calls("deep", 90, "f(v) + 1") + "fn main() {}";
    succeeded(Crate::new("within", 2024, &within).cargo(&["check"], nvrtc_folder()));
    let past = nested(600) + &calls("deep", 130, "f(v) + 1") + &calls("wide", 20, "f(v) ^ f(v + 1)") + "fn main() {}";
    let errors = failed(Crate::new("past", 2024, &past).cargo(&["check"], nvrtc_folder()));
    assert_eq!(errors.matches("nests more than 256 levels").count(), 3, "{errors}");
    assert!(
        errors.contains("nests more than 400 levels") && errors.contains("more than 100000 expressions"),
        "{errors}"
    );
}
