//! Reads a trace. Its times are microseconds.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

#[derive(Deserialize)]
struct Event {
    ph: char,
    #[serde(default)]
    tid: u32,
    #[serde(default)]
    name: String,
    #[serde(default)]
    ts: f64,
    #[serde(default)]
    dur: f64,
    args: Option<Box<Details>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub id: Option<u64>,
    pub submitted: f64,
    pub ready: f64,
    pub why: String,
    pub label: Option<String>,
    pub failed: bool,
    /// The tasks that it waited for: by their ids in the file, and by their positions in a [`Trace`].
    pub after: Vec<usize>,
    pub bytes: u64,
    name: String,
    format: u32,
}

/// A task or a copy.
pub struct Span {
    pub track: usize,
    pub name: String,
    pub start: f64,
    pub length: f64,
    pub details: Box<Details>,
}

pub struct Trace {
    pub tracks: Vec<String>,
    /// In the order of their submission.
    pub tasks: Vec<Span>,
    pub copies: Vec<Span>,
}

impl Trace {
    /// An error reads on from the file's name.
    pub fn parse(text: &str) -> Result<Self, String> {
        let events: Vec<Event> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| match error.is_eof() {
                true => format!(
                    "is cut off at line {}: a trace is whole once its program has dropped its runtime",
                    error.line()
                ),
                false => format!("is not a trace of starpu's: {error}"),
            })?;
        match events.first().and_then(|first| first.args.as_ref()).map_or(0, |first| first.format) {
            1 => {}
            0 => return Err("is not a trace of starpu's".into()),
            format => return Err(format!("has format {format}, which needs a newer starpu")),
        }
        let names = events.iter().filter(|event| event.name == "thread_name" && event.ph == 'M');
        let names: BTreeMap<_, _> =
            names.filter_map(|event| Some((event.tid, event.args.as_ref()?.name.clone()))).collect();
        let (tracks, mut spans): (HashMap<_, _>, _) = (names.keys().copied().zip(0..).collect(), Vec::new());
        for Event { tid, name, ts, dur, args, .. } in events.into_iter().filter(|event| event.ph == 'X') {
            let track = *tracks.get(&tid).ok_or(format!("has an event on track {tid}, which it does not name"))?;
            spans.push(Span { track, name, start: ts, length: dur, details: args.unwrap_or_default() });
        }
        let (mut tasks, copies): (Vec<_>, _) = spans.into_iter().partition(|span| span.details.id.is_some());
        tasks.sort_by_key(|task| task.details.id);
        let positions: HashMap<_, _> = tasks.iter().filter_map(|task| task.details.id).zip(0..).collect();
        for (at, Span { details, .. }) in tasks.iter_mut().enumerate() {
            details.after = details
                .after
                .iter()
                .filter_map(|&id| positions.get(&(id as u64)).copied())
                .filter(|&earlier| earlier < at)
                .collect();
        }
        Ok(Self { tracks: names.into_values().collect(), tasks, copies })
    }
}
