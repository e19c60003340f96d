//! From a runtime's trace to the summary, the graph and the page.

use std::fs;
use std::path::Path;
use std::process::Command;

use starpu_core::{Mut, Runtime, Task};

use crate::{assert_fails, json, starpu};

const HOSTILE: &str = "</script><img src=x onerror=\"document.title='run'\">\\ \"/*DATA*/\n&amp;";

/// A chain of tasks, each of which fans out to 39 readers.
fn record(folder: &Path, rounds: usize) {
    let rt = Runtime::builder().cpus(2).trace(folder.join("t.json")).build().unwrap();
    let x = rt.variable(0);
    for round in 0..rounds {
        rt.submit(Task::closure(Mut(&x), |x| *x += 1).label(HOSTILE)).unwrap();
        for _ in 0..39 {
            rt.submit(Task::closure(&x, |_| ())).unwrap();
            // Tasks that have finished are predecessors all the same.
            (round == 1).then(|| rt.wait_all().unwrap());
        }
    }
}

#[test]
fn a_trace_has_every_task_and_dependency_and_labels_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), 5);
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&fs::read(folder.path().join("t.json")).unwrap()).unwrap();
    assert_eq!(events.iter().filter(|event| event["args"]["label"] == HOSTILE).count(), 5);
    let summary = json(folder.path(), "trace t.json --dot t.dot");
    assert_eq!((&summary["tasks"], summary["workers"].as_array().unwrap().len()), (&200.into(), 2));
    let dot = fs::read_to_string(folder.path().join("t.dot")).unwrap();
    assert!(dot.contains(r#"onerror=\"document.title='run'\">\\ \"/*DATA*/ &amp;amp;"#), "{dot}");
    // Each reader waits for its writer, and the next writer for each reader.
    let edges = dot.matches(" -> ").count();
    assert!(edges == 5 * 39 + 4 * 39 && events.iter().filter(|event| event["ph"] == "f").count() == edges, "{edges}");
    assert_eq!(summary["critical_path_codelets"][0]["count"], 10);
}

#[test]
fn the_verdict_names_what_held_the_run_up() {
    let folder = tempfile::tempdir().unwrap();
    // Tasks as the worker, the submission, the start, the length and the predecessors; and the length of a copy.
    let verdict = |tasks: &[(u32, u32, u32, u32, &str)], copy: u32| {
        let track =
            |(tid, name)| format!(r#",{{"ph":"M","tid":{tid},"name":"thread_name","args":{{"name":"{name}"}}}}"#);
        let mut text = r#"[{"ph":"M","args":{"format":1}}"#.to_owned()
            + &[(0, "cpu 0"), (1, "cpu 1"), (2, "to cuda 0")].map(track).concat();
        text += &format!(r#",{{"ph":"X","tid":2,"ts":0,"dur":{copy},"args":{{"bytes":8}}}}"#);
        for (id, (tid, submitted, ts, dur, after)) in tasks.iter().enumerate() {
            text += &format!(
                r#",{{"ph":"X","tid":{tid},"name":"f","ts":{ts},"dur":{dur},"args":{{"id":{id},"submitted":{submitted},"after":[{after}]}}}}"#
            );
        }
        fs::write(folder.path().join("t.json"), text + "]").unwrap();
        starpu(folder.path(), "trace t.json").unwrap().lines().last().unwrap().to_owned()
    };
    assert!(
        verdict(&(0..200).map(|k| (0, 0, k, 1, "")).collect::<Vec<_>>(), 0)
            .starts_with("The tasks are too small: 1.0µs")
    );
    assert!(verdict(&[(0, 0, 60, 40, "")], 60).starts_with("Copies hold the run up: for 60%"));
    assert!(verdict(&[(0, 0, 0, 10, ""), (0, 90, 90, 10, "")], 0).starts_with("The program holds the run up: for 80%"));
    assert!(verdict(&[(0, 0, 0, 50, ""), (1, 0, 50, 50, "0")], 0).starts_with("One chain of tasks takes 100%"));
    assert!(
        verdict(&[(0, 0, 0, 50, ""), (0, 0, 50, 50, ""), (1, 0, 0, 50, ""), (1, 0, 50, 50, "")], 0)
            .starts_with("The workers are busy 100%")
    );
    assert_eq!(verdict(&[], 0), "No task ran.");
}

#[test]
fn a_missing_cut_off_or_foreign_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_fails(folder.path(), "trace t.json", "cannot read t.json");
    record(folder.path(), 1);
    assert_fails(folder.path(), "trace t.json --html ./t.json", "would replace the trace");
    let whole = fs::read(folder.path().join("t.json")).unwrap();
    for (contents, why) in [
        (&whole[..whole.len() / 2], "t.json is cut off"),
        (b"", "t.json is cut off"),
        (b"[]", "not a trace"),
        (b"{}", "not a trace"),
    ] {
        fs::write(folder.path().join("t.json"), contents).unwrap();
        assert_fails(folder.path(), "trace t.json", why);
    }
}

/// Zooms in on the first writer, points at it, and reports what the page shows and how much it drew.
const PROBE: &str = r#"<script>
let drawn = 0;
const fill = pen.fillRect.bind(pen);
pen.fillRect = (...box) => (drawn++, fill(...box));
byId("in").click();
const [halved, count, task] = [Math.abs(width / whole - 0.5) < 1e-9, drawn, spans[0]];
show(task.start, task.end - task.start);
const box = canvas.getBoundingClientRect(), at = { clientX: box.left + LEFT + 20, clientY: box.top + TOP + (task.track + 0.5) * ROW };
["pointermove", "pointerdown", "pointerup"].forEach((kind) => canvas.dispatchEvent(new PointerEvent(kind, at)));
const report = { halved, count, tip: tip.textContent, picked: selected === task, facts: byId("facts").textContent, title: document.title, images: document.images.length };
document.body.textContent = `REPORT${JSON.stringify(report)}REPORT`;
</script>"#;

#[test]
fn the_page_works_in_a_browser_with_100_000_tasks() {
    if Command::new("chromium").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "Chromium is required");
        return std::io::Write::write_all(
            &mut std::io::stderr(),
            b"SKIPPED the page in a browser: Chromium is not installed\n",
        )
        .unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), 2500);
    starpu(folder.path(), "trace t.json --html t.html").unwrap();
    let page = folder.path().join("t.html");
    fs::write(&page, fs::read_to_string(&page).unwrap() + PROBE).unwrap();
    let options =
        "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1200,800 --dump-dom";
    let output =
        Command::new("chromium").args(options.split(' ')).arg(&page).env("HOME", folder.path()).output().unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let report = dom.split("REPORT").nth(1).unwrap().replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert!(
        report["halved"] == true && report["picked"] == true && report["title"] == "t.json" && report["images"] == 0,
        "{report}"
    );
    assert!(
        report["facts"].as_str().unwrap().starts_with("100,000 tasks")
            && report["tip"].as_str().unwrap().contains(HOSTILE),
        "{report}"
    );
    assert!((10..5000).contains(&report["count"].as_u64().unwrap()), "{report}");
}
