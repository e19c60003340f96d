//! Timings on disk: a file of tab-separated lines for each model. docs/placement.md gives the format.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Builder, Error, ErrorKind, Result};

const HEADER: &str = "starpu timings 1";
const FOOTER: &str = "end";
/// A file keeps this many of its newest lines.
const MOST_LINES: usize = 2000;

/// What tasks of one shape have taken on one kind of worker.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// A hash of the codelet's code.
    pub fingerprint: u64,
    /// The device, or the CPU's instruction set.
    pub worker: String,
    /// A hash of the rounded sizes.
    pub shape: u64,
    /// The operations in a task, as the compiler counts them.
    pub operations: f64,
    /// The bytes in its arguments.
    pub bytes: f64,
    /// What the estimate alone predicts, in seconds.
    pub guess: f64,
    /// How many tasks have been timed since the last sudden gain.
    pub count: u64,
    /// When the last was, in seconds since 1970.
    pub date: u64,
    /// The last few times, oldest first. On the CPU they count every core that helped.
    pub samples: Vec<f64>,
}

impl Timing {
    /// The time that is predicted: the median of the samples, or the lower of the two in the middle.
    pub fn seconds(&self) -> f64 {
        let mut sorted = smallvec::SmallVec::<f64, 8>::from(&self.samples[..]);
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2]
    }

    fn parse(line: &str) -> Option<Self> {
        let [fingerprint, worker, shape, operations, bytes, guess, count, date, samples] =
            line.split('\t').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (hex, size) = (
            |text| u64::from_str_radix(text, 16).ok(),
            |text: &str| text.parse().ok().filter(|size: &f64| (0.0..f64::MAX).contains(size)),
        );
        let time = |text| size(text).filter(|&time| time > 0.0);
        Some(Self {
            fingerprint: hex(fingerprint)?,
            worker: worker.to_owned(),
            shape: hex(shape)?,
            operations: size(operations)?,
            bytes: size(bytes)?,
            guess: time(guess)?,
            count: count.parse().ok()?,
            date: date.parse().ok()?,
            samples: samples.split(' ').map(time).collect::<Option<_>>()?,
        })
    }

    fn line(&self) -> String {
        let Self { fingerprint, worker, shape, operations, bytes, guess, count, date, samples } = self;
        let samples = samples.iter().map(|time| format!("{time:.4e}")).collect::<Vec<_>>().join(" ");
        format!(
            "{fingerprint:016x}\t{worker}\t{shape:016x}\t{operations:.0}\t{bytes:.0}\t{guess:.4e}\t{count}\t{date}\t{samples}\n"
        )
    }
}

pub(super) fn today() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

pub(super) fn folder(home: &Path) -> PathBuf {
    home.join("timings")
}

fn file(folder: &Path, model: &str) -> PathBuf {
    let plain =
        model.chars().take(60).map(|letter| if letter.is_alphanumeric() || letter == '-' { letter } else { '_' });
    folder.join(plain.collect::<String>() + ".tsv")
}

fn failure(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Resource, format_args!("{}: {why}", path.display()))
}

/// A missing file holds nothing.
pub(super) fn load(folder: &Path, model: &str) -> Result<Vec<Timing>> {
    let path = file(folder, model);
    let text = match fs::read_to_string(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        read => read.map_err(|error| failure(&path, error))?,
    };
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').trim_end().lines().collect();
    let [HEADER, rows @ .., FOOTER] = &lines[..] else {
        return Err(failure(&path, "it is cut short, or is not in this format"));
    };
    (2..)
        .zip(rows)
        .map(|(number, row)| Timing::parse(row).ok_or_else(|| failure(&path, format_args!("line {number} is damaged"))))
        .collect()
}

/// Adds timings to a model's file, in the place of those of the same kind. What other processes wrote stays.
pub(super) fn save(folder: &Path, model: &str, mut timings: Vec<Timing>) -> Result<()> {
    let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
    let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).map_err(|error| failure(folder, error))?;
    timings.extend(load(folder, model).unwrap_or_default());
    let mut seen = std::collections::HashSet::new();
    timings.retain(|timing| seen.insert((timing.fingerprint, timing.worker.clone(), timing.shape)));
    let lines: String = timings.iter().take(MOST_LINES).map(Timing::line).collect();
    let path = file(folder, model);
    starpu_nvrtc::store::replace(&path, format!("{HEADER}\n{lines}{FOOTER}\n").as_bytes())
        .map_err(|error| failure(&path, error))
}

impl Builder {
    /// The name of each model that is stored under these settings, and its timings or why they cannot be read.
    ///
    /// # Errors
    /// If a setting has a bad value.
    pub fn stored_timings(self) -> Result<Vec<(String, Result<Vec<Timing>>)>> {
        let Some(folder) = self.resolve()?.home.as_deref().map(folder) else { return Ok(Vec::new()) };
        let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut names: Vec<_> =
            files.filter_map(|file| Some(file.to_str()?.strip_suffix(".tsv")?.to_owned())).collect();
        names.sort();
        Ok(names.into_iter().map(|name| (name.clone(), load(&folder, &name))).collect())
    }
}
