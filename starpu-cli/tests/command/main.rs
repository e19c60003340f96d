//! The `starpu` command, as a user runs it.

mod traces;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// What the command prints, or its error. It runs in `folder`, which is also its home.
fn starpu(folder: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_starpu"));
    let output = command.args(arguments.split(' ')).current_dir(folder).env("STARPU_HOME", folder).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

fn json(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&starpu(folder, &format!("{arguments} --json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_fails(folder: &Path, arguments: &str, why: &str) {
    let message = starpu(folder, arguments).unwrap_err();
    assert!(message.contains(why), "{message}");
}

#[test]
fn each_back_end_is_listed_or_explained() {
    let folder = tempfile::tempdir().unwrap();
    let (machine, text) = (json(folder.path(), "machine"), starpu(folder.path(), "machine").unwrap());
    assert!(machine["cpus"].as_u64().unwrap() > 0);
    for target in ["cuda", "opencl", "fpga"] {
        let is_there = machine["devices"].as_array().unwrap().iter().any(|device| device["target"] == target);
        assert!(text.contains(&if is_there { format!("{target} 0: ") } else { format!("No {target}: ") }), "{text}");
    }
}

#[test]
fn stored_timings_are_listed_and_plotted() {
    let folder = tempfile::tempdir().unwrap();
    assert!(starpu(folder.path(), "models").unwrap().contains("No timings"));
    let timings = folder.path().join(".starpu/timings");
    std::fs::create_dir_all(&timings).unwrap();
    let lines = "1\t<b>&gpu\t2\t1000\t80\t1e-6\t3\t9\t2e-3 9e-1 1e-3\n1\t<b>&gpu\t3\t9000\t80\t1e-6\t1\t9\t5e-3\n";
    std::fs::write(timings.join("blur.tsv"), format!("starpu timings 1\n{lines}end\n")).unwrap();
    std::fs::write(timings.join("cut.tsv"), format!("starpu timings 1\n{lines}")).unwrap();
    assert_eq!(
        json(folder.path(), "models"),
        serde_json::json!([{ "name": "blur", "workers": 1, "shapes": 2, "tasks": 4 }])
    );
    assert_eq!(json(folder.path(), "models blur")[0]["seconds"], 2e-3);
    assert!(starpu(folder.path(), "models blur --plot blur.svg").unwrap().contains("2.0ms"));
    let svg = std::fs::read_to_string(folder.path().join("blur.svg")).unwrap();
    assert!(svg.contains("&lt;b&gt;&amp;gpu") && !svg.contains("<b>"));
    assert_fails(folder.path(), "models cut", "cut.tsv: it is cut short");
    assert_fails(folder.path(), "models other", "no timings of `other`");
}

#[test]
fn code_is_emitted_with_what_it_uses_and_errors_have_their_place() {
    let folder = tempfile::tempdir().unwrap();
    let source = "\u{feff}use starpu::prelude::*;\r\nmod inner { #[starpu::device] pub const GAIN: f32 = 2.5; }\r\n\
        #[device] fn boost(x: f32) -> f32 { x * inner::GAIN }\r\n\
        #[codelet(target = \"cpu,cuda,opencl,fpga\")] fn apply(y: &mut [f32]) { for i in parallel(0..y.len()) { y[i] = boost(y[i]); } }\r\n\
        #[codelet] fn racy(y: &mut [f32]) { for i in parallel(1..y.len()) { y[i] = y[i - 1]; } }\r\n\
        #[codelet] fn far(y: &mut [f32]) { y[0] = elsewhere(); }";
    std::fs::write(folder.path().join("k.rs"), source).unwrap();
    for (target, word) in
        [("cuda", "__global__"), ("opencl", "__kernel"), ("fpga", "max_global_work_dim"), ("cpu", "Nest::new")]
    {
        let code = starpu(folder.path(), &format!("emit k.rs --codelet apply --target {target}")).unwrap();
        assert!(code.contains(word) && code.contains("2.5f"), "{code}");
    }
    assert!(
        json(folder.path(), "emit k.rs --codelet apply --target cuda")[0]["source"]
            .as_str()
            .unwrap()
            .contains("#line 4 \"k.rs\"")
    );
    assert_fails(folder.path(), "emit k.rs --target cuda", "k.rs:5:69: iterations of this parallel loop may race");
    assert_fails(folder.path(), "emit k.rs --target cuda --codelet far", "one `#[device]` item `elsewhere`");
    assert_fails(folder.path(), "emit k.rs --target cuda --codelet none", "has no codelet `none`");
    assert_fails(folder.path(), "emit gone.rs --target cuda", "cannot read gone.rs");
}
