//! A queue that gives out the highest priority first, and within a priority the earliest submitted.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::task::node::Ready;

#[derive(Default)]
pub(crate) struct Ranked(BinaryHeap<Entry>);

struct Entry((i32, Reverse<u64>), Ready);

impl Ranked {
    pub fn push(&mut self, task: Ready) {
        self.0.push(Entry((task.header().priority, Reverse(task.serial())), task));
    }

    pub fn pop(&mut self) -> Option<Ready> {
        self.0.pop().map(|entry| entry.1)
    }

    /// The highest priority.
    pub fn top(&self) -> Option<i32> {
        self.0.peek().map(|entry| entry.0.0)
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Entry {}
