//! Failed tasks: what they poison, and who hears of them.

use std::collections::BTreeMap;

use super::node::{Arg, Extras, Ready};
use super::{Access, Codelet};
use crate::runtime::Shared;
use crate::{Error, ErrorKind, Result, Target};

#[derive(Default)]
pub(crate) struct Failures {
    /// Runs of failed or cancelled tasks with one cause: by first serial number, the last and the cause.
    runs: BTreeMap<u64, (u64, Error)>,
    /// The earliest submitted failure since the last `wait_all`.
    earliest: Option<(u64, Error)>,
}

impl Failures {
    fn record(&mut self, serial: u64, cause: &Error) {
        match self.runs.range_mut(..serial).next_back() {
            Some((_, (last, same))) if *last + 1 == serial && same.is(cause) => *last = serial,
            _ => drop(self.runs.insert(serial, (serial, cause.clone()))),
        }
        self.notice(serial, cause);
    }

    /// Has `wait_all` report `cause`.
    pub fn notice(&mut self, serial: u64, cause: &Error) {
        if self.earliest.as_ref().is_none_or(|(earliest, _)| serial < *earliest) {
            self.earliest = Some((serial, cause.clone()));
        }
    }

    /// Whether the task with this serial number failed.
    pub fn check(&self, serial: u64) -> Result<()> {
        match self.runs.range(..=serial).next_back() {
            Some((_, (last, cause))) if serial <= *last => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    pub fn take_earliest(&mut self) -> Result<()> {
        self.earliest.take().map_or(Ok(()), |(_, cause)| Err(cause.collected()))
    }

    /// The earliest failure, if the program never saw it.
    pub fn unseen(&self) -> Option<&Error> {
        self.earliest.as_ref().map(|(_, cause)| cause).filter(|cause| !cause.was_collected())
    }
}

/// Says which task `error` came from.
#[cold]
pub(crate) fn describe(error: &Error, codelet: &Codelet, extras: Option<&Extras>, target: Target) -> Error {
    let label = extras.and_then(|extras| extras.label.as_ref()).map_or(String::new(), |label| format!(" ({label})"));
    error.context(format_args!("task `{}`{label} failed on {target}", codelet.name))
}

impl Shared {
    /// Poisons what a failed or cancelled task writes.
    #[cold]
    pub fn fail(&self, serial: u64, args: &[Arg], cause: &Error) {
        for arg in args.iter().filter(|arg| arg.access != Access::Read) {
            arg.part.root.poison(&arg.part.rect, cause);
        }
        self.failures.lock().record(serial, cause);
    }

    /// The cause, if the task must not run: it reads poisoned data, comes after a failed task, or was cancelled.
    #[inline]
    pub fn check_inputs(&self, task: &mut Ready) -> Result<()> {
        if task.is_cancelled() {
            return Err(cancelled(task.header().codelet()));
        }
        let (header, state) = task.split();
        for arg in header.args.iter().filter(|arg| arg.access != Access::Write) {
            arg.part.root.check_poison(&arg.part.rect)?;
        }
        let mut earlier = state.extras.iter().flat_map(|extras| &extras.after);
        earlier.try_for_each(|id| self.failures.lock().check(id.node.serial))
    }
}

#[cold]
fn cancelled(codelet: &Codelet) -> Error {
    let why = "it was still queued behind a guard when its scope or its runtime ended";
    Error::new(ErrorKind::Deadlock, format_args!("task `{}` was cancelled: {why}", codelet.name))
}
