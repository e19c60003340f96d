//! Counts of what a runtime has done.

use crate::Target;

/// Counts since the runtime started, from [`Runtime::stats`](crate::Runtime::stats).
#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub(crate) tasks: [u64; 4],
    pub(crate) bytes_in: [u64; 4],
    pub(crate) bytes_out: [u64; 4],
    pub(crate) evictions: u64,
}

impl Stats {
    /// Tasks that ran on workers of this kind, including those that failed there.
    pub fn tasks(&self, target: Target) -> u64 {
        self.tasks[target as usize]
    }

    /// Bytes of data copied into this kind of memory from another memory.
    pub fn bytes_in(&self, target: Target) -> u64 {
        self.bytes_in[target as usize]
    }

    /// Bytes of data copied out of this kind of memory into another memory.
    pub fn bytes_out(&self, target: Target) -> u64 {
        self.bytes_out[target as usize]
    }

    /// Copies dropped from devices to make room.
    pub fn evictions(&self) -> u64 {
        self.evictions
    }
}
