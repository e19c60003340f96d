//! Predicts how long a task takes at each site, from what tasks like it have taken.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::site::{Link, Site};
use super::store::{self, Timing};
use crate::task::node::Header;
use crate::task::{Estimate, Model};
use crate::{Error, Result};

/// The samples that are kept. Their median shrugs off two slow ones, and follows three.
const SAMPLES: usize = 5;
/// Timing a task drains its device's pipeline, so brief ones are timed about once in this many seconds of them.
const SAMPLE_EVERY: f64 = 0.02;
/// A link is measured again after this many seconds.
const LINK_LIFE: u64 = 30 * 86_400;
/// The sizes of the copies that measure it.
const PROBES: [usize; 2] = [8, 4 << 20];

/// What a task asks of a worker.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub model: Model,
    pub estimate: Estimate,
    pub bytes: f64,
    /// Equal for tasks whose sizes differ by a few percent at most.
    pub shape: u64,
}

impl Demand {
    pub fn new(model: Model, estimate: Option<Estimate>, task: &Header) -> Self {
        let bytes = task.args.iter().map(|arg| arg.part.bytes() as f64).sum::<f64>();
        let by_size = Estimate { operations: bytes, on_one_core: bytes, ..Estimate::default() };
        let estimate = estimate.filter(|estimate| (0.0..f64::MAX).contains(&estimate.operations)).unwrap_or(by_size);
        let sides = task
            .args
            .iter()
            .flat_map(|arg| [arg.part.rect.rows, arg.part.rect.cols])
            .map(|side| u64::from(side.leading_zeros()));
        // The exponent, and three bits more.
        let sizes = [estimate.operations, bytes].map(|size| size.to_bits() >> 49);
        let shape = sides
            .chain(sizes)
            .fold(0, |hash: u64, part| (hash.rotate_left(17) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        Self { model, estimate, bytes, shape }
    }
}

/// Tasks that are predicted alike.
pub(super) type ClassId = usize;

pub(super) struct Class {
    pub demand: Demand,
    /// By site.
    pub cells: Vec<Cell>,
    /// The size of its model's history when the cells were matched with that.
    matched: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    /// The prediction.
    pub seconds: f64,
    /// Its own line in the history, and failing that the line of the nearest size.
    pub own: Option<usize>,
    nearest: Option<usize>,
    /// When the site was last given such a task, and how many it has started.
    pub tried: f64,
    started: u64,
}

#[derive(Default)]
struct History {
    lines: Vec<Timing>,
    changed: HashSet<usize>,
}

#[derive(Default)]
pub(crate) struct Timings {
    folder: Option<PathBuf>,
    /// As `STARPU_CALIBRATE`.
    calibrate: u8,
    histories: HashMap<&'static str, History>,
    pub(super) classes: Vec<Class>,
    ids: HashMap<(Model, u64), ClassId>,
    /// The codelets that have run at each site. A first run pays for loading code.
    warm: HashSet<(Model, usize)>,
    has_warned: bool,
    /// Rises when a prediction changes by much.
    pub(super) surprises: u64,
}

impl Timings {
    pub fn new(home: Option<&PathBuf>, calibrate: u8) -> Self {
        Self { folder: home.map(|home| store::folder(home)), calibrate, ..Self::default() }
    }

    fn warn(&mut self, error: &Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            eprintln!("starpu: warning: going on without some stored timings: {error}");
        }
    }

    fn history(&mut self, name: &'static str) -> &mut History {
        if !self.histories.contains_key(name) {
            let stored = self.folder.as_ref().filter(|_| self.calibrate < 2).map(|folder| store::load(folder, name));
            let lines = stored.and_then(|stored| stored.inspect_err(|error| self.warn(error)).ok()).unwrap_or_default();
            self.histories.insert(name, History { lines, ..History::default() });
        }
        self.histories.get_mut(name).expect("added above")
    }

    pub(super) fn class(&mut self, demand: &Demand) -> ClassId {
        *self.ids.entry((demand.model, demand.shape)).or_insert_with(|| {
            self.classes.push(Class { demand: *demand, cells: Vec::new(), matched: usize::MAX });
            self.classes.len() - 1
        })
    }

    /// Brings a class's predictions up to date.
    ///
    /// A site that seems slower than its twins, or than its kind should be, is taken at their speed again after a
    /// wait that doubles with each sample. So a bad start is forgotten, and trying costs a bounded share of the time.
    pub(super) fn refresh(&mut self, id: ClassId, sites: &[Site], now: f64) {
        let name = self.classes[id].demand.model.name;
        self.history(name);
        let (Class { demand, cells, matched }, lines) = (&mut self.classes[id], &self.histories[name].lines);
        if *matched != lines.len() || cells.len() != sites.len() {
            *matched = lines.len();
            cells.resize(sites.len(), Cell::default());
            for (cell, site) in cells.iter_mut().zip(sites) {
                let fitting = || {
                    (0..lines.len())
                        .filter(|&k| lines[k].fingerprint == demand.model.fingerprint && lines[k].worker == site.name)
                };
                let distance = |&k: &usize| (lines[k].guess / site.guess(demand)).ln().abs();
                cell.own = fitting().find(|&k| lines[k].shape == demand.shape);
                cell.nearest = fitting().min_by(|a, b| distance(a).total_cmp(&distance(b)));
            }
        }
        let known = |cell: &Cell, site: &Site| match (cell.own, cell.nearest) {
            (Some(own), _) => Some(lines[own].seconds()),
            (_, nearest) => nearest.map(|k| lines[k].seconds() * site.guess(demand) / lines[k].guess),
        };
        for (at, site) in sites.iter().enumerate() {
            let twins = || {
                (cells.iter().zip(sites))
                    .filter(|(_, other)| other.place != site.place && other.place.target() == site.place.target())
            };
            let hope =
                || twins().filter_map(|(cell, twin)| known(cell, twin)).reduce(f64::min).unwrap_or(site.guess(demand));
            let patience = f64::from(1 << cells[at].own.map_or(1, |own| lines[own].count.min(10)));
            cells[at].seconds = match known(&cells[at], site) {
                Some(seconds) if now - cells[at].tried > patience * seconds => seconds.min(hope()),
                seconds => seconds.unwrap_or_else(hope),
            };
        }
    }

    /// Whether a task that a device is about to start is worth timing.
    pub(super) fn wants_sample(&mut self, id: ClassId, site: usize) -> bool {
        let cells = &mut self.classes[id].cells;
        cells.resize(cells.len().max(site + 1), Cell::default());
        let Cell { seconds, started, .. } = &mut cells[site];
        *started += 1;
        let period = (SAMPLE_EVERY / *seconds).clamp(64.0, 4096.0) as u64;
        *started <= 3 || started.is_multiple_of(period.next_power_of_two())
    }

    pub(super) fn record(&mut self, id: ClassId, sites: &[Site], site: usize, seconds: f64, now: f64) {
        self.classes[id].matched = if self.classes[id].cells.get(site).is_some_and(|cell| cell.own.is_some()) {
            self.classes[id].matched
        } else {
            usize::MAX
        };
        self.refresh(id, sites, now);
        let (Class { demand, cells, .. }, seconds) = (&mut self.classes[id], seconds.max(1e-9));
        let (History { lines, changed }, is_cold) = (
            self.histories.get_mut(demand.model.name).expect("refreshed above"),
            self.warm.insert((demand.model, site)),
        );
        let own = cells[site].own.unwrap_or_else(|| {
            let (Demand { model, estimate, bytes, shape }, (worker, guess)) =
                (*demand, (sites[site].name.clone(), sites[site].guess(demand)));
            let (fingerprint, operations, samples) = (model.fingerprint, estimate.operations, vec![f64::INFINITY]);
            lines.push(Timing { fingerprint, worker, shape, operations, bytes, guess, count: 0, date: 0, samples });
            lines.len() - 1
        });
        let line = &mut lines[own];
        // Noise only ever adds time, so a much faster run shows that the earlier ones were not typical.
        if seconds < line.seconds() / 3.0 {
            (line.samples, line.count, self.surprises) = (Vec::new(), 0, self.surprises + 1);
        } else if is_cold && seconds > line.seconds() {
            return;
        }
        line.samples.push(seconds);
        line.samples.drain(..line.samples.len().saturating_sub(SAMPLES));
        (line.count, cells[site].tried) = (line.count.saturating_add(1), now);
        changed.insert(own);
    }

    /// A device's link, as it is stored or else as `probe` times copies of some bytes now.
    pub fn link(&mut self, worker: &str, probe: impl Fn(usize) -> Result<f64>) -> Result<Link> {
        let History { lines, changed } = self.history("links");
        let mut time = |bytes: usize| -> Result<f64> {
            let is_it = |line: &Timing| line.worker == worker && line.shape == bytes as u64;
            if let Some(stored) =
                lines.iter().find(|line| is_it(line) && line.date.abs_diff(store::today()) < LINK_LIFE)
            {
                return Ok(stored.seconds());
            }
            let samples = (0..3).map(|_| Ok(probe(bytes)?.max(1e-9))).collect::<Result<Vec<_>>>()?;
            let (worker, shape, bytes, date) = (worker.to_owned(), bytes as u64, bytes as f64, store::today());
            changed.insert(lines.len());
            lines.push(Timing {
                fingerprint: 0,
                worker,
                shape,
                operations: 0.0,
                bytes,
                guess: samples[0],
                count: 3,
                date,
                samples,
            });
            Ok(lines[lines.len() - 1].seconds())
        };
        let (latency, long) = (time(PROBES[0])?, time(PROBES[1])?);
        Ok(Link { latency, bandwidth: PROBES[1] as f64 / (long - latency).max(long / 2.0) })
    }

    /// Stores what has been learned.
    pub fn save(&mut self) {
        let Some(folder) = self.folder.clone().filter(|_| self.calibrate > 0) else { return };
        for (name, History { lines, changed }) in std::mem::take(&mut self.histories) {
            // Closures have no name of their own.
            let learned: Vec<_> =
                changed.into_iter().map(|k| Timing { date: store::today(), ..lines[k].clone() }).collect();
            if !learned.is_empty()
                && name != Model::NONE.name
                && let Err(error) = store::save(&folder, name, learned)
            {
                self.warn(&error);
            }
        }
    }
}
