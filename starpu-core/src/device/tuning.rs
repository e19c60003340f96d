//! Picks among the variants that `tune(..)` built, by timing them on the program's own tasks.
//!
//! Each task runs one variant, once. For each class of shapes, every variant is timed, the close ones twice more, and
//! the winner is stored for the device.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;
use starpu_nvrtc::store;

use super::{DeviceCode, Program};
use crate::Result;
use crate::task::{CpuBody, Estimate, View};

/// A codelet, with one choice of its tuned constants.
pub struct Tuning {
    /// Such as `TILE = 16`.
    pub label: &'static str,
    /// Its kernels.
    pub program: &'static Program,
    /// As in [`Codelet`](crate::Codelet).
    pub estimate: unsafe fn(*mut u8, &[View]) -> Estimate,
    /// As in [`Codelet`](crate::Codelet).
    pub cpu: Option<CpuBody>,
    /// As in [`Codelet`](crate::Codelet).
    pub device: Option<DeviceCode>,
}

impl Tuning {
    /// What holds of a task whichever variant runs it.
    ///
    /// # Safety
    /// The values and shapes are fit for the codelet.
    pub unsafe fn estimate_all(all: &[Self], values: *mut u8, views: &[View]) -> Estimate {
        // SAFETY: the caller's contract.
        let of = |tuning: &Self| unsafe { (tuning.estimate)(values, views) };
        let mut estimate = of(&all[0]);
        if estimate.overwrites != 0 {
            all[1..].iter().for_each(|other| estimate.overwrites &= of(other).overwrites);
        }
        estimate
    }

    /// Runs the best variant on the CPU.
    ///
    /// # Safety
    /// As the codelet's own entry point.
    pub unsafe fn run_on_cpu(all: &'static [Self], values: *mut u8, views: &[View]) -> Result<()> {
        // SAFETY: the caller's contract.
        let run =
            |tuning: &Self, _: Option<&mut Instant>| unsafe { tuning.cpu.expect("built for the CPU")(values, views) };
        // SAFETY: the caller's contract.
        super::cpu::with_runtime(|shared| unsafe { shared.tuner.run(all, (values, views), |_| true, run) })
            .unwrap_or_else(|| run(&all[0], None))
    }
}

/// A codelet, by the address of its variants, and the logarithms of its arguments' sizes.
type Class = (usize, SmallVec<u8, 16>);

enum Trials {
    /// For each variant: the runs so far, and the least seconds for an operation. Infinity rules it out.
    Open(Vec<(u8, f64)>),
    Won(usize),
}

/// The choices for one device, or for the CPU.
pub(crate) struct Tuner {
    device: String,
    folder: Option<PathBuf>,
    classes: Mutex<HashMap<Class, Trials>>,
    /// The variants that have run. A first run is not timed, since a driver may compile during it.
    warm: Mutex<HashSet<usize>>,
}

impl Tuner {
    pub fn new(device: String, home: Option<&PathBuf>) -> Self {
        Self { device, folder: home.map(|home| home.join("tuning")), classes: Mutex::default(), warm: Mutex::default() }
    }

    fn key(&self, all: &[Tuning], class: &Class) -> String {
        let mut sources = DefaultHasher::new();
        all.iter().for_each(|tuning| tuning.program.fingerprint.hash(&mut sources));
        format!("{}\n{} {:016x}\n{:?}\n", self.device, all[0].program.name, sources.finish(), class.1)
    }

    /// Calls `run` with a variant that `fits`, which must complete if it is given a clock, and may restart that.
    ///
    /// # Safety
    /// The values and shapes are fit for the codelet.
    pub unsafe fn run(
        &self,
        all: &'static [Tuning],
        (values, views): (*mut u8, &[View]),
        fits: impl Fn(&Tuning) -> bool,
        run: impl FnOnce(&Tuning, Option<&mut Instant>) -> Result<()>,
    ) -> Result<()> {
        let sizes = views.iter().flat_map(|view| [view.rows, view.cols]).map(|size| size.leading_zeros() as u8);
        let class: Class = (all.as_ptr().addr(), sizes.collect());
        let mut classes = self.classes.lock();
        let trials = classes.entry(class.clone()).or_insert_with(|| {
            let stored = self.folder.as_ref().and_then(|folder| store::get(folder, &self.key(all, &class)));
            let is_stored = |tuning: &Tuning| stored.as_deref() == Some(tuning.label.as_bytes()) && fits(tuning);
            let start = |tuning| (0, if fits(tuning) { 0.0 } else { f64::INFINITY });
            all.iter().position(is_stored).map_or_else(|| Trials::Open(all.iter().map(start).collect()), Trials::Won)
        });
        if let Trials::Open(times) = trials
            && next(times).is_none()
        {
            let winner = (0..all.len()).min_by(|&a, &b| times[a].1.total_cmp(&times[b].1)).expect("there is one");
            // Without the store, the next run times them again, and nothing worse.
            let _ = self.folder.as_ref().map(|to| store::put(to, &self.key(all, &class), all[winner].label.as_bytes()));
            *trials = Trials::Won(winner);
        }
        let (variant, is_timed) = match trials {
            Trials::Open(times) => (next(times).expect("or it was won"), true),
            Trials::Won(winner) => (*winner, false),
        };
        drop(classes);
        if !is_timed {
            return run(&all[variant], None);
        }

        // SAFETY: the caller's contract.
        let (operations, mut start) = (unsafe { (all[0].estimate)(values, views) }.operations, Instant::now());
        let result = run(&all[variant], Some(&mut start));
        let time = start.elapsed().as_secs_f64() / operations.max(1.0);
        let is_cold = self.warm.lock().insert(std::ptr::from_ref(&all[variant]).addr());
        if let Some(Trials::Open(times)) = self.classes.lock().get_mut(&class) {
            let (runs, least) = &mut times[variant];
            match &result {
                Ok(()) if !is_cold => {
                    (*runs, *least) = (runs.saturating_add(1), if *runs == 0 { time } else { time.min(*least) })
                }
                Err(error) if error.kind() == crate::ErrorKind::Device => *least = f64::INFINITY,
                _ => {}
            }
        }
        result
    }
}

/// The variant that needs another run, if any does.
fn next(times: &[(u8, f64)]) -> Option<usize> {
    let best = times.iter().filter(|time| time.0 > 0).map(|time| time.1).fold(f64::INFINITY, f64::min);
    let is_close = |&(runs, time): &(u8, f64)| time.is_finite() && runs < 3 && time < 2.0 * best;
    let close = || (0..times.len()).filter(|&variant| is_close(&times[variant]));
    close().min_by_key(|&variant| times[variant].0).filter(|&variant| times[variant].0 == 0 || close().count() > 1)
}
