//! Writes events as Chrome's trace JSON, one to a line. docs/tracing.md gives the format.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Batch, Record, Transfer};
use crate::Target;

/// The nodes that are remembered. A dependency on one that was submitted longer ago is left out.
const RECENT: usize = 1 << 17;
/// The most dependencies that a task lists.
const MOST_EDGES: usize = 64;

#[derive(Clone, Default)]
struct Node {
    serial: u64,
    after: SmallVec<u64, 2>,
    /// The track and the start of a task that has ended.
    ran: Option<(u32, u64)>,
}

pub(super) struct Writer {
    file: File,
    text: Vec<u8>,
    tracks: HashSet<u32>,
    recent: Vec<Node>,
    flows: u64,
}

/// Appends pieces of JSON, whole numbers (`#`), nanoseconds as microseconds (`@`) and quoted text (`~`).
macro_rules! json {
    ($out:expr;) => {};
    ($out:expr; # $number:expr $(, $($rest:tt)*)?) => {
        $out.extend_from_slice(itoa::Buffer::new().format($number).as_bytes());
        json!($out; $($($rest)*)?);
    };
    ($out:expr; @ $time:expr $(, $($rest:tt)*)?) => {
        json!($out; #$time / 1000);
        let part = ($time % 1000) as u16;
        $out.extend_from_slice(&[b'.', b'0' + (part / 100) as u8, b'0' + (part / 10 % 10) as u8, b'0' + (part % 10) as u8]);
        json!($out; $($($rest)*)?);
    };
    ($out:expr; ~ $text:expr $(, $($rest:tt)*)?) => {
        $out.push(b'"');
        v_jsonescape::escape_bytes($text, &mut $out);
        $out.push(b'"');
        json!($out; $($($rest)*)?);
    };
    ($out:expr; $piece:literal $(, $($rest:tt)*)?) => {
        $out.extend_from_slice($piece.as_bytes());
        json!($out; $($($rest)*)?);
    };
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos() as u64
}

impl Writer {
    pub fn create(path: &Path, cpus: usize) -> io::Result<Self> {
        let mut writer =
            Self { file: File::create(path)?, text: Vec::new(), tracks: HashSet::new(), recent: Vec::new(), flows: 0 };
        json!(writer.text; r#"[{"ph":"M","pid":1,"name":"process_name","args":{"name":"starpu","format":1}}"#);
        (0..cpus).for_each(|worker| _ = writer.track(Target::Cpu, worker, 0));
        Ok(writer)
    }

    /// The number of a worker's track, or of that of the link to it (1) or from it (2). The first call names it.
    fn track(&mut self, target: Target, worker: usize, part: u32) -> u32 {
        let track =
            1 + if target == Target::Cpu { worker as u32 } else { 10_000 * target as u32 + 3 * worker as u32 + part };
        if (target != Target::Cpu || self.recent.is_empty()) && self.tracks.insert(track) {
            let name = format!("{}{target} {worker}", ["", "to ", "from "][part as usize]);
            json!(self.text; ",\n", r#"{"ph":"M","pid":1,"tid":"#, #track, r#","name":"thread_name","args":{"name":"#, ~&name, "}}");
        }
        track
    }

    fn node(&mut self, serial: u64) -> &mut Node {
        let slot = serial as usize % RECENT;
        self.recent.resize(self.recent.len().max(slot + 1), Node::default());
        if self.recent[slot].serial != serial {
            self.recent[slot] = Node { serial, ..Node::default() };
        }
        &mut self.recent[slot]
    }

    /// The tasks that a node waited for, also through nodes that are no tasks.
    fn predecessors(&self, mut open: SmallVec<u64, 2>) -> SmallVec<(u64, (u32, u64)), 4> {
        let (mut found, mut steps) = (SmallVec::<(u64, (u32, u64)), 4>::new(), 0..4 * MOST_EDGES);
        while let Some(serial) = open.pop().filter(|_| found.len() < MOST_EDGES && steps.next().is_some()) {
            match self.recent.get(serial as usize % RECENT).filter(|node| node.serial == serial) {
                Some(Node { ran: Some(ran), .. }) if found.iter().all(|known| known.0 != serial) => {
                    found.push((serial, *ran))
                }
                Some(Node { ran: None, after, .. }) => open.extend(after.iter().rev().take(MOST_EDGES).copied()),
                _ => {}
            }
        }
        found
    }

    fn task(&mut self, task: &Record) {
        let (track, serial) = (self.track(task.target, task.worker, 0), task.id.node.serial);
        let [submitted, ready, start, end] = [task.submitted, task.ready, task.started, task.ended].map(nanoseconds);
        let node = self.node(serial);
        node.ran = Some((track, start));
        let after = std::mem::take(&mut node.after);
        let (earlier, mut out) = (self.predecessors(after), std::mem::take(&mut self.text));
        json!(out; ",\n", r#"{"ph":"X","pid":1,"tid":"#, #track, r#","cat":"task","name":"#, ~task.name, r#","ts":"#, @start, r#","dur":"#, @(end - start));
        json!(out; r#","args":{"id":"#, #serial, r#","submitted":"#, @submitted, r#","ready":"#, @ready, r#","why":"#, ~&*task.reason);
        if let Some(label) = &task.label {
            json!(out; r#","label":"#, ~label);
        }
        if task.failed {
            json!(out; r#","failed":true"#);
        }
        json!(out; r#","after":["#);
        for (k, (serial, _)) in earlier.iter().enumerate() {
            out.extend((k > 0).then_some(b','));
            json!(out; #*serial);
        }
        json!(out; "]}}");
        for (_, (from, time)) in earlier {
            self.flows += 1;
            json!(out; ",\n", r#"{"ph":"s","pid":1,"cat":"d","name":"after","id":"#, #self.flows, r#","tid":"#, #from, r#","ts":"#, @time, "}");
            json!(out; ",\n", r#"{"ph":"f","bp":"e","pid":1,"cat":"d","name":"after","id":"#, #self.flows, r#","tid":"#, #track, r#","ts":"#, @start, "}");
        }
        self.text = out;
    }

    fn transfer(&mut self, Transfer { device, is_upload, bytes, started, ended }: Transfer) {
        let (track, start, end) = (
            self.track(device.target(), device.index(), if is_upload { 1 } else { 2 }),
            nanoseconds(started),
            nanoseconds(ended),
        );
        json!(self.text; ",\n", r#"{"ph":"X","pid":1,"tid":"#, #track, r#","cat":"transfer","name":"copy","ts":"#, @start, r#","dur":"#, @(end - start));
        json!(self.text; r#","args":{"bytes":"#, #bytes, "}}");
    }

    pub fn write_all(mut self, batches: impl IntoIterator<Item = Batch>) -> io::Result<()> {
        for Batch { edges, tasks, transfers } in batches {
            edges.into_iter().for_each(|(earlier, later)| self.node(later).after.push(earlier));
            tasks.iter().for_each(|task| self.task(task));
            transfers.into_iter().for_each(|transfer| self.transfer(transfer));
            self.file.write_all(&self.text)?;
            self.text.clear();
        }
        self.file.write_all(&[&self.text[..], b"\n]\n"].concat())
    }
}
