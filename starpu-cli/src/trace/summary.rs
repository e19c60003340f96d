//! What a trace comes to.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::read::{Span, Trace};
use crate::table::{amount, percent, table, time};

/// Below this many seconds, the runtime's own work for a task shows.
const SMALL: f64 = 5e-6;

/// The tasks or copies of one worker, codelet, reason or link.
#[derive(Default, Serialize)]
pub struct Total {
    name: String,
    count: usize,
    seconds: f64,
    /// Of the whole run for a worker or a link, and otherwise of the time in all tasks.
    share: f64,
    bytes: u64,
}

#[derive(Serialize)]
pub struct Summary {
    verdict: String,
    /// From the first submission to the last end.
    seconds: f64,
    tasks: usize,
    failed: usize,
    workers: Vec<Total>,
    codelets: Vec<Total>,
    links: Vec<Total>,
    reasons: Vec<Total>,
    critical_path_seconds: f64,
    critical_path_codelets: Vec<Total>,
    /// Positions in the trace.
    #[serde(skip)]
    pub critical_path: Vec<usize>,
}

/// Totals by name, the largest first.
fn totals<'t>(spans: impl Iterator<Item = &'t Span>, name: impl Fn(&'t Span) -> &'t str, whole: f64) -> Vec<Total> {
    let mut totals = BTreeMap::<_, Total>::new();
    for span in spans {
        let total = totals.entry(name(span)).or_default();
        (total.count, total.seconds, total.bytes) =
            (total.count + 1, total.seconds + span.length / 1e6, total.bytes.saturating_add(span.details.bytes));
    }
    let finish = |(name, total): (&str, Total)| Total {
        name: name.to_owned(),
        share: total.seconds / whole.max(1e-12),
        ..total
    };
    let mut totals: Vec<_> = totals.into_iter().map(finish).collect();
    totals.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    totals
}

/// The chain of dependent tasks that takes longest.
fn critical_path(tasks: &[Span]) -> Vec<usize> {
    let mut chains: Vec<(f64, Option<usize>)> = Vec::new();
    let longest = |chains: &[(f64, _)], among: &mut dyn Iterator<Item = usize>| {
        among.max_by(|&a, &b| chains[a].0.total_cmp(&chains[b].0))
    };
    for task in tasks {
        let before = longest(&chains, &mut task.details.after.iter().copied());
        chains.push((task.length + before.map_or(0.0, |before| chains[before].0), before));
    }
    std::iter::successors(longest(&chains, &mut (0..tasks.len())), |&at| chains[at].1).collect()
}

/// The seconds that at least one of these intervals of microseconds covers.
fn covered(intervals: impl Iterator<Item = (f64, f64)>) -> f64 {
    let mut intervals: Vec<_> = intervals.collect();
    intervals.sort_by(|a, b| a.0.total_cmp(&b.0));
    intervals
        .iter()
        .fold((0.0, f64::MIN), |(sum, reach), &(start, end)| (sum + (end - start.max(reach)).max(0.0), reach.max(end)))
        .0
        / 1e6
}

impl Summary {
    pub fn of(trace @ Trace { tracks, tasks, copies }: &Trace) -> Self {
        let end = tasks.iter().chain(copies).map(|span| span.start + span.length).fold(0.0, f64::max);
        let seconds = (end - tasks.iter().map(|task| task.details.submitted).fold(end, f64::min)) / 1e6;
        let (busy, critical_path) = (tasks.iter().map(|task| task.length).sum::<f64>() / 1e6, critical_path(tasks));
        let mut used = totals(tasks.iter(), |task| &tracks[task.track], seconds);
        let workers = tracks.iter().filter(|name| !name.starts_with("to ") && !name.starts_with("from "));
        let workers = workers.map(|name| {
            used.extract_if(.., |total| total.name == *name)
                .next()
                .unwrap_or(Total { name: name.clone(), ..Total::default() })
        });
        let critical_path_codelets = totals(critical_path.iter().map(|&at| &tasks[at]), |task| &task.name, busy);
        let summary = Self {
            verdict: String::new(),
            seconds,
            tasks: tasks.len(),
            failed: tasks.iter().filter(|task| task.details.failed).count(),
            workers: workers.collect(),
            codelets: totals(tasks.iter(), |task| &task.name, busy),
            links: totals(copies.iter(), |copy| &tracks[copy.track], seconds),
            reasons: totals(tasks.iter(), |task| task.details.why.split(" from: ").next().unwrap_or_default(), busy),
            critical_path_seconds: critical_path_codelets.iter().map(|total| total.seconds).sum(),
            critical_path_codelets,
            critical_path,
        };
        Self { verdict: summary.judge(trace, busy), ..summary }
    }

    fn judge(&self, Trace { tasks, copies, .. }: &Trace, busy: f64) -> String {
        let interval = |span: &Span| (span.start, span.start + span.length);
        let pending = covered(
            tasks.iter().map(|task| (task.details.submitted, interval(task).1)).chain(copies.iter().map(interval)),
        ) / self.seconds;
        let copying =
            (covered(tasks.iter().chain(copies).map(interval)) - covered(tasks.iter().map(interval))) / self.seconds;
        let active = self.workers.iter().filter(|worker| worker.count > 0).count().max(1);
        let (usage, chain) = (busy / self.seconds / active as f64, self.critical_path_seconds / self.seconds);
        if tasks.is_empty() {
            "No task ran.".into()
        } else if self.failed > 0 {
            format!(
                "{} of the tasks failed. Those that depend on them were cancelled, and are not in the trace.",
                self.failed
            )
        } else if self.tasks > 100 && busy / (self.tasks as f64) < SMALL {
            format!(
                "The tasks are too small: {} each on average. Give each more work, with larger parts or a loop in the codelet.",
                time(busy / self.tasks as f64)
            )
        } else if copying > 0.3 {
            format!(
                "Copies hold the run up: for {} of it, data moved and no task ran. Read results less often, or split the data so that copies overlap tasks.",
                percent(copying)
            )
        } else if pending < 0.6 {
            format!(
                "The program holds the run up: for {} of it, no task was pending. Submit work before waiting, or move what it does in between into tasks.",
                percent(1.0 - pending)
            )
        } else if chain > 0.7 {
            format!(
                "One chain of tasks takes {} of the run, most of it in `{}`. More workers help only through parallel loops in those tasks.",
                percent(chain),
                self.critical_path_codelets[0].name
            )
        } else if usage > 0.8 {
            format!(
                "The workers are busy {} of the time. To go faster, speed up `{}`, which takes {} of that.",
                percent(usage),
                self.codelets[0].name,
                percent(self.codelets[0].share)
            )
        } else {
            format!(
                "The workers are busy only {} of the time, since too few tasks are ready at once. Split the data further, or wait less often.",
                percent(usage)
            )
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = |what: &str, totals: &[Total]| {
            let row = |total: &Total| {
                [
                    total.name.clone(),
                    total.count.to_string(),
                    time(total.seconds),
                    time(total.seconds / total.count.max(1) as f64),
                    percent(total.share),
                ]
            };
            table([what, "tasks", "time", "mean", "share"], totals.iter().map(row))
        };
        writeln!(f, "{} tasks in {}\n\n{}", self.tasks, time(self.seconds), rows("worker", &self.workers))?;
        writeln!(f, "{}\n{}", rows("codelet", &self.codelets), rows("placed because", &self.reasons))?;
        if !self.links.is_empty() {
            let row = |link: &Total| {
                [
                    link.name.clone(),
                    link.count.to_string(),
                    amount(link.bytes as f64, "B"),
                    time(link.seconds),
                    percent(link.share),
                ]
            };
            writeln!(f, "{}", table(["link", "copies", "data", "time", "share"], self.links.iter().map(row)))?;
        }
        writeln!(
            f,
            "{}",
            rows(&format!("critical path, {}", time(self.critical_path_seconds)), &self.critical_path_codelets)
        )?;
        writeln!(f, "{}", self.verdict.replace(char::is_control, " "))
    }
}
