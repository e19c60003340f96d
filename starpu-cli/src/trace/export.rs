//! A trace as a web page, and as a graph.

use std::collections::{BTreeSet, HashSet};

use serde_json::json;

use super::read::{Span, Trace};
use super::summary::Summary;
use crate::Outcome;
use crate::table::time;

pub fn html(title: &str, Trace { tracks, tasks, copies }: &Trace, summary: &Summary) -> Outcome {
    // Names and reasons repeat, so each is stored once.
    let words: Vec<_> = tasks
        .iter()
        .chain(copies)
        .flat_map(|span| [&span.name, &span.details.why])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let word = |text| words.binary_search(&text).expect("collected above");
    let spans: Vec<_> = tasks
        .iter()
        .chain(copies)
        .map(|Span { track, name, start, length, details }| {
            (
                track,
                word(name),
                start,
                length,
                details.submitted,
                details.ready,
                word(&details.why),
                &details.after,
                &details.label,
                details.failed,
                details.bytes,
            )
        })
        .collect();
    let data = json!({ "title": title, "tracks": tracks, "words": words, "spans": spans, "critical": summary.critical_path, "summary": summary });
    // With no `<` in it, no text can end the element that holds it.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    let page = include_str!("page.html")
        .replace("/*STYLE*/", include_str!("page.css"))
        .replace("/*SCRIPT*/", include_str!("page.js"));
    Ok(page.replace("/*DATA*/", &data))
}

pub fn dot(Trace { tracks, tasks, .. }: &Trace, summary: &Summary) -> String {
    let quoted = |text: &str| {
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace(char::is_control, " ")
    };
    let critical: HashSet<_> = summary.critical_path.iter().copied().collect();
    let mut text = "digraph tasks {\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];\n".to_owned();
    for (at, Span { track, name, length, details, .. }) in tasks.iter().enumerate() {
        let label = details.label.as_ref().map_or(String::new(), |label| format!("\\n{}", quoted(label)));
        let style = if critical.contains(&at) { ", color=red, penwidth=2" } else { "" };
        text += &format!(
            "  t{at} [label=\"{}{label}\\n{} on {}\"{style}];\n",
            quoted(name),
            time(length / 1e6),
            quoted(&tracks[*track])
        );
        text.extend(details.after.iter().map(|earlier| format!("  t{earlier} -> t{at};\n")));
    }
    text + "}\n"
}
