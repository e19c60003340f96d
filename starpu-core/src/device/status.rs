//! How a kernel reports a failed check, with no trap and no synchronization.
//!
//! A task that can fail has a slot on its device. The first thread to fail claims it and fills it in. Slots are
//! copied back a batch at a time, just before the batch's fence.
//!
//! A task's later kernels must not run after a failure, since their proofs rest on the earlier checks. Each reads one
//! of two gates and writes only the other, which the next kernel reads. So no kernel reads a word that it writes, and
//! all threads of a group take the same way.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::Arc;

use super::backend::{COMPUTE_STREAMS, Extent, Span, Stream};
use super::memory::Block;
use super::{Device, Program};
use crate::task::fault;
use crate::{Error, ErrorKind, Result};

/// Slots for each stream, and so the most tasks in flight.
pub(super) const SLOTS: usize = 256;

/// The generated `sp_status` has this layout.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Slot {
    gates: [u32; 2],
    /// 0, or the failing kernel's tag with its lowest bit set.
    claim: u32,
    site: u32,
    values: [u64; 6],
}

/// The tag that a kernel is launched with: which gate it reads, whether it need look, and its program.
pub(super) fn tag(gate: bool, armed: bool, program: usize) -> u32 {
    u32::from(gate) | u32::from(armed) << 1 | (program as u32) << 2
}

/// The host's side of the copies. A device writes it between an enqueue and the fence that follows.
#[repr(C, align(4096))]
struct Mirror {
    slots: [[Slot; SLOTS]; COMPUTE_STREAMS],
    /// Where a value lands that the host side of a codelet needs.
    word: u64,
}

pub(super) struct Status {
    device: Arc<Device>,
    /// One for each stream, made at first need.
    tables: [Option<Block>; COMPUTE_STREAMS],
    mirror: Box<UnsafeCell<Mirror>>,
    pinned: bool,
    /// The slots given out since the last copy. They count up for ever, and wrap in the table.
    unread: [Range<usize>; COMPUTE_STREAMS],
}

impl Status {
    pub fn new(device: &Arc<Device>) -> Self {
        let mirror = Box::new(UnsafeCell::new(Mirror { slots: [[Slot::default(); SLOTS]; COMPUTE_STREAMS], word: 0 }));
        // SAFETY: `drop` unpins it.
        let pinned = unsafe { device.backend.pin(mirror.get().cast(), size_of::<Mirror>()) };
        Self { device: Arc::clone(device), tables: Default::default(), mirror, pinned, unread: Default::default() }
    }

    /// Where a slot is on the device.
    pub fn span(&mut self, stream: Stream, slot: usize) -> Result<Span> {
        if self.tables[stream].is_none() {
            let bytes = SLOTS * size_of::<Slot>();
            let table =
                self.device.allocate(bytes, false)?.ok_or_else(|| super::stage::out_of_memory(&self.device, bytes))?;
            // SAFETY: the table is new. If this fails, nothing has been enqueued.
            unsafe { self.device.backend.zero(stream, table.span(0), Extent { bytes, runs: 1 }) }?;
            self.tables[stream] = Some(table);
        }
        Ok(self.tables[stream].as_ref().expect("made above").span(slot % SLOTS * size_of::<Slot>()))
    }

    pub fn take_slot(&mut self, stream: Stream) -> usize {
        self.unread[stream].end += 1;
        self.unread[stream].end - 1
    }

    fn mirrored(&self, stream: Stream, slot: usize) -> *mut Slot {
        // SAFETY: this only computes an address.
        unsafe { &raw mut (*self.mirror.get()).slots[stream][slot % SLOTS] }
    }

    fn to_host(&self, stream: Stream, from: Span, to: *mut u8, bytes: usize) -> Result<()> {
        let to = Span { base: to, offset: 0, pitch: 0, on_host: true };
        // SAFETY: callers pass a part of the mirror, and read it only once the copy has completed.
        unsafe { self.device.backend.copy(stream, from, to, Extent { bytes, runs: 1 }) }
    }

    fn copy_back(&mut self, stream: Stream, slots: Range<usize>) -> Result<()> {
        let from = self.span(stream, slots.start)?;
        self.to_host(stream, from, self.mirrored(stream, slots.start).cast(), slots.len() * size_of::<Slot>())
    }

    /// Enqueues the copy of every slot given out since the last call.
    pub fn request(&mut self) -> Result<()> {
        for stream in 0..COMPUTE_STREAMS {
            while !self.unread[stream].is_empty() {
                let Range { start, end } = self.unread[stream];
                let end = end.min((start / SLOTS + 1) * SLOTS);
                self.copy_back(stream, start..end)?;
                self.unread[stream].start = end;
            }
        }
        Ok(())
    }

    /// The failure in a slot whose copy has completed.
    pub fn outcome(&self, stream: Stream, slot: usize, programs: &[&'static Program]) -> Result<()> {
        // SAFETY: no copy into this slot is in flight.
        let slot = unsafe { *self.mirrored(stream, slot) };
        if slot.claim == 0 {
            return Ok(());
        }
        let site = programs.get(slot.claim as usize >> 2).and_then(|program| program.sites.get(slot.site as usize));
        Err(site.map_or_else(
            || Error::new(ErrorKind::Device, "a status slot was overwritten"),
            |site| fault(site, &slot.values),
        ))
    }

    /// Clears a slot that may hold a failure, for its next task.
    pub fn reset(&mut self, stream: Stream, slot: usize) -> Result<()> {
        let span = self.span(stream, slot)?;
        // SAFETY: the table outlives the stream's operations, and its next user comes later on the same stream.
        unsafe { self.device.backend.zero(stream, span, Extent { bytes: size_of::<Slot>(), runs: 1 }) }
    }

    /// Waits for the stream, and brings back a slot and up to 8 bytes of data.
    pub fn fetch(&mut self, stream: Stream, slot: Option<usize>, data: Option<(Span, usize)>) -> Result<[u8; 8]> {
        // SAFETY: this only computes an address.
        let word = unsafe { &raw mut (*self.mirror.get()).word };
        slot.map_or(Ok(()), |slot| self.copy_back(stream, slot..slot + 1))?;
        data.map_or(Ok(()), |(from, bytes)| self.to_host(stream, from, word.cast(), bytes))?;
        self.device.backend.synchronize(stream)?;
        // SAFETY: the copy has completed.
        Ok(unsafe { *word }.to_ne_bytes())
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        let _ = self.device.quiesce();
        if self.pinned {
            self.device.backend.unpin(self.mirror.get().cast());
        }
    }
}
