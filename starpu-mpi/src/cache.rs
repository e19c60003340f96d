//! Which of one rank's data another rank has a copy of. Both keep such a record, and change it alike, so that they
//! agree on every message without asking.

use std::collections::BTreeSet;

/// Names a piece of data, on every rank.
pub type Id = usize;

#[derive(Default)]
pub struct Cache {
    bytes: usize,
    /// By the step of the program that used them last.
    copies: BTreeSet<(u64, Id, usize)>,
}

impl Cache {
    pub fn insert(&mut self, step: u64, id: Id, bytes: usize) {
        self.bytes += bytes;
        self.copies.insert((step, id, bytes));
    }

    pub fn remove(&mut self, step: u64, id: Id, bytes: usize) {
        self.bytes -= bytes;
        self.copies.remove(&(step, id, bytes));
    }

    /// The copy to drop, if there are more than `limit` bytes and one is older than this step.
    pub fn excess(&self, limit: usize, step: u64) -> Option<Id> {
        self.copies.first().filter(|oldest| self.bytes > limit && oldest.0 < step).map(|oldest| oldest.1)
    }
}
