//! Which memories hold a valid copy of each region of a root, and the copies that make one valid.
//!
//! Dependencies keep a writer apart from every other user of a region, so this deals only with readers that arrive
//! together, and with eviction. A device's copy is marked valid when its transfer is enqueued. Another memory copies
//! only from the host or from the copy that was written, and by then the writer has completed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering};

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::region::{Cells, FEW_CELLS, Rect, RegionMap};
use super::root::Root;
use crate::Result;
use crate::device::{Device, InUse, Replica, Span};
use crate::sched::Place;
use crate::task::Access;

/// A root of at least this many bytes is pinned once it has moved more than twice its size.
const WORTH_PINNING: usize = 1 << 18;

/// What a task or a guard does with the old contents of a region.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Update,
    /// Replaces every element, and reads none first.
    Overwrite,
    /// Starts from zeros.
    Zeroed,
}

impl Intent {
    /// The intent of argument `k`, given the mask of [`Estimate::overwrites`](crate::task::Estimate).
    pub fn of(access: Access, overwrites: u64, k: usize) -> Self {
        match access {
            Access::Read => Self::Read,
            _ if k < 64 && overwrites >> k & 1 != 0 => Self::Overwrite,
            Access::Write => Self::Zeroed,
            Access::ReadWrite | Access::Commute => Self::Update,
        }
    }

    pub fn keeps_contents(self) -> bool {
        matches!(self, Self::Read | Self::Update)
    }
}

#[derive(Clone, Default)]
struct Cell {
    host: bool,
    /// The contents are zeros, which any memory can make for itself.
    zero: bool,
    /// A thread is copying the cell to the host.
    in_transit: bool,
    /// The valid device copies. Unless `host` or `zero` is set, the first is the one that was written.
    copies: SmallVec<Arc<Replica>, 1>,
}

impl Cell {
    fn is_in(&self, replica: &Replica) -> bool {
        self.copies.iter().any(|copy| std::ptr::eq(&**copy, replica))
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.host, self.zero) == (other.host, other.zero)
            && self.copies.iter().map(Arc::as_ptr).eq(other.copies.iter().map(Arc::as_ptr))
    }

    fn is_away(&self) -> bool {
        !self.host && !self.zero
    }
}

struct Copies {
    cells: RegionMap<Cell>,
    replicas: HashMap<(Place, Rect), Arc<Replica>>,
    /// Bytes that have crossed to or from the host.
    moved: usize,
    pin: Pin,
}

enum Pin {
    Untried,
    Refused,
    By(Arc<Device>, usize),
}

pub(crate) struct Coherence {
    /// Made when the root first meets a device.
    copies: Mutex<Option<Box<Copies>>>,
    arrived: Condvar,
    starts_as_zeros: bool,
    wants_pin: AtomicBool,
    /// Where the tasks submitted so far last write the root, and last use it.
    expected: [AtomicU8; 2],
    /// The bits of an `f32`: how many times over those tasks use it, since it last crossed a link.
    reuse: AtomicU32,
}

/// Where a device gets a region from.
pub(crate) enum Source {
    Zeros,
    Host,
    Replica(InUse),
}

type Locked<'a> = MappedMutexGuard<'a, Copies>;

impl Coherence {
    pub fn new(starts_as_zeros: bool) -> Self {
        let (copies, arrived, wants_pin, expected, reuse) = Default::default();
        Self { copies, arrived, starts_as_zeros, wants_pin, expected, reuse }
    }

    pub fn request_pin(&self) {
        self.wants_pin.store(true, Ordering::Relaxed);
    }

    /// Notes a submitted use of a share of the root, and its place if that is known.
    pub fn expect(&self, place: Option<Place>, writes: bool, share: f32) {
        self.reuse.store((self.reuse() as f32 + share).to_bits(), Ordering::Relaxed);
        if let Some(place) = place.filter(|&place| writes || place != Place::CPU) {
            self.expected[usize::from(!writes)..]
                .iter()
                .for_each(|expected| expected.store(place.0, Ordering::Relaxed));
        }
    }

    /// Where a place would get the root from after the tasks submitted so far, unless it would have it.
    pub fn expected_source(&self, place: Place) -> Option<Place> {
        let expected = self.expected.each_ref().map(|expected| Place(expected.load(Ordering::Relaxed)));
        (!expected.contains(&place)).then_some(expected[0])
    }

    /// The place of the last task so far that writes the root.
    pub fn expected_writer(&self) -> Place {
        Place(self.expected[0].load(Ordering::Relaxed))
    }

    pub fn reuse(&self) -> f64 {
        f32::from_bits(self.reuse.load(Ordering::Relaxed)).into()
    }
}

impl Root {
    /// Locks the state at a moment when nothing in `rect` is in transit, and gives the cells of `rect`.
    fn settled(&self, rect: &Rect) -> (Locked<'_>, Cells) {
        let mut guard = self.coherence.copies.lock();
        loop {
            let copies = guard.get_or_insert_with(|| {
                let cell = Cell { host: true, zero: self.coherence.starts_as_zeros, ..Cell::default() };
                Box::new(Copies {
                    cells: RegionMap::new(self.whole, cell),
                    replicas: HashMap::new(),
                    moved: 0,
                    pin: Pin::Untried,
                })
            });
            let mut cells = copies.cells.cover(rect);
            if cells.iter().all(|&id| !copies.cells[id].in_transit) {
                // Many readers of a finely cut region should not each go through all its cells.
                if cells.len() > FEW_CELLS && cells.iter().all(|&id| copies.cells[id].is_like(&copies.cells[cells[0]]))
                {
                    copies.cells.merge(rect, copies.cells[cells[0]].clone());
                    cells = copies.cells.cover(rect);
                }
                return (MutexGuard::map(guard, |copies| &mut **copies.as_mut().expect("made above")), cells);
            }
            self.coherence.arrived.wait(&mut guard);
        }
    }

    /// The bytes of `rect` that a place lacks, and the device that they must come from, or else the CPU. It waits for
    /// no transfer.
    pub fn absent(&self, rect: &Rect, place: Place) -> (usize, Place) {
        let mut copies = self.is_managed().then(|| self.coherence.copies.lock());
        let Some(Copies { cells, .. }) = copies.as_mut().and_then(|copies| copies.as_deref_mut()) else {
            return (
                if place == Place::CPU || self.coherence.starts_as_zeros { 0 } else { rect.area() * self.element },
                Place::CPU,
            );
        };
        let is_there = |cell: &Cell| {
            cell.zero || place == Place::CPU && cell.host || cell.copies.iter().any(|copy| copy.device.place == place)
        };
        cells.cover(rect).into_iter().filter(|&id| !is_there(&cells[id])).fold(
            (0, Place::CPU),
            |(bytes, holder), id| {
                (
                    bytes + cells.rect(id).area() * self.element,
                    if cells[id].is_away() { cells[id].copies[0].device.place } else { holder },
                )
            },
        )
    }

    fn assign(&self, rect: &Rect, cell: Cell) {
        match self.settled(rect) {
            (mut state, cells) if cells.len() > FEW_CELLS => state.cells.merge(rect, cell),
            (mut state, cells) => cells.into_iter().for_each(|id| state.cells[id] = cell.clone()),
        }
    }

    pub fn host_end(&self, rect: &Rect) -> Span {
        Span { base: self.host_address(rect), offset: 0, pitch: self.ld * self.element, on_host: true }
    }

    fn zero_host(&self, rect: &Rect) {
        for col in (0..rect.cols).take_while(|_| rect.rows > 0) {
            let column = self.host_address(&Rect { col: rect.col + col, ..*rect });
            // SAFETY: the caller holds the region, or the lock while the host's copy is invalid. Only `Plain` data
            // is ever marked as zeros.
            unsafe { column.write_bytes(0, rect.rows * self.element) }
        }
    }

    /// Makes the host's copy of `rect` fit for `intent`. The caller holds the region.
    pub fn bring_home(&self, rect: &Rect, intent: Intent) -> Result<()> {
        if self.is_managed() {
            self.allocate_host()?;
            if intent.keeps_contents() {
                self.download(rect, |cell| !cell.host)?;
                self.check_poison(rect)?;
            }
            if intent != Intent::Read {
                self.coherence.expect(Some(Place::CPU), true, 0.0);
                self.assign(rect, Cell { host: true, ..Cell::default() });
            }
        }
        if intent == Intent::Zeroed {
            self.zero_host(rect);
        }
        Ok(())
    }

    /// Makes the host's copy valid in the cells of `rect` that `wanted` picks, or poisons those that are lost.
    fn download(&self, rect: &Rect, wanted: impl Fn(&Cell) -> bool) -> Result<()> {
        loop {
            let (mut state, cells) = self.settled(rect);
            let mut jobs: Vec<(InUse, Rect)> = Vec::new();
            self.write_off(&mut state, &cells);
            for id in cells.into_iter().filter(|&id| wanted(&state.cells[id])).collect::<Cells>() {
                let (area, cell) = (state.cells.rect(id), &mut state.cells[id]);
                if cell.zero {
                    self.zero_host(&area);
                    cell.host = true;
                    continue;
                }
                cell.in_transit = true;
                let owner = &cell.copies[0];
                if !jobs.last_mut().is_some_and(|(last, run)| std::ptr::eq(&**last, &**owner) && run.absorb(&area)) {
                    jobs.push((InUse::new(owner), area));
                }
            }
            let Some((first, _)) = jobs.first() else { return Ok(()) };
            self.count_traffic(&mut state, &first.device, jobs.iter().map(|job| job.1.area()).sum());
            drop(state);

            let copied = Device::download(jobs.iter().map(|(replica, area)| (&**replica, *area, self.host_end(area))));
            let mut guard = self.coherence.copies.lock();
            let cells = &mut guard.as_mut().expect("made above").cells;
            for id in jobs.iter().flat_map(|(_, area)| cells.cover(area)).collect::<Cells>() {
                (cells[id].in_transit, cells[id].host) = (false, copied.is_ok());
            }
            self.coherence.arrived.notify_all();
            // After a loss, the next round looks for other copies.
            if !jobs.iter().any(|(replica, _)| replica.device.lost().is_some()) {
                return copied;
            }
        }
    }

    /// Drops the copies on lost devices, and poisons what had no other.
    fn write_off(&self, state: &mut Copies, cells: &Cells) {
        for &id in cells {
            let (area, cell) = (state.cells.rect(id), &mut state.cells[id]);
            let Some(cause) = cell.copies.iter().find_map(|copy| copy.device.lost()).cloned() else { continue };
            cell.copies.retain(|copy| copy.device.lost().is_none());
            // The copy that takes over may still be on its way.
            while cell.is_away() && cell.copies.first().is_some_and(|heir| heir.device.quiesce().is_err()) {
                cell.copies.remove(0);
            }
            if cell.is_away() && cell.copies.is_empty() {
                self.poison(&area, &cause.context("the only copy of this data was lost"));
                cell.host = true;
            }
        }
    }

    /// Poisons now what a later use of `rect` would find lost.
    pub fn write_off_lost(&self, rect: &Rect) {
        if self.is_managed() {
            let (mut state, cells) = self.settled(rect);
            self.write_off(&mut state, &cells);
        }
    }

    pub fn discard(&self, rect: &Rect) {
        self.clear_memos();
        self.set_managed();
        self.assign(rect, Cell { zero: true, ..Cell::default() });
        // Pinning it again would cost more than its memory is worth.
        if self.coherence.starts_as_zeros && *rect == self.whole && !matches!(self.settled(rect).0.pin, Pin::By(..)) {
            self.free_host();
        }
    }

    fn count_traffic(&self, state: &mut Copies, device: &Arc<Device>, elements: usize) {
        state.moved = state.moved.saturating_add(elements * self.element);
        self.coherence.reuse.store(0, Ordering::Relaxed);
        let repeated = self.bytes() >= WORTH_PINNING && state.moved / 2 > self.bytes();
        if repeated || self.coherence.wants_pin.load(Ordering::Relaxed) {
            self.pin_with(state, device);
        }
    }

    fn pin_with(&self, state: &mut Copies, device: &Arc<Device>) -> bool {
        if matches!(state.pin, Pin::Untried) && device.info.pins {
            let address = self.host_address(&self.whole);
            // SAFETY: `forget` unpins before the memory is freed or given back.
            let pinned = unsafe { device.backend.pin(address, self.host_span(&self.whole)) };
            state.pin = if pinned { Pin::By(Arc::clone(device), address.expose_provenance()) } else { Pin::Refused };
        }
        matches!(state.pin, Pin::By(..))
    }

    /// Pins the host memory now. Returns whether it is pinned.
    pub fn pin(&self, device: &Arc<Device>) -> bool {
        self.set_managed();
        self.pin_with(&mut self.settled(&Rect::whole(0, 0)).0, device)
    }

    /// A replica on `place` to hold `rect`: one that has it already, unless `exact` is set, or one of just that size.
    pub fn find_replica(&self, place: Place, rect: &Rect, exact: bool) -> Option<InUse> {
        let (state, cells) = self.settled(rect);
        let valid = cells.first().into_iter().flat_map(|&id| &state.cells[id].copies);
        let mut holding = valid.filter(|copy| !exact && copy.device.place == place && copy.rect.contains(rect));
        holding.next().or_else(|| state.replicas.get(&(place, *rect))).map(InUse::new)
    }

    pub fn add_replica(&self, replica: &Arc<Replica>) -> InUse {
        self.set_managed();
        let mut state = self.settled(&Rect::whole(0, 0)).0;
        state.replicas.insert((replica.device.place, replica.rect), Arc::clone(replica));
        InUse::new(replica)
    }

    /// The pieces of `rect` that `replica` lacks, and where to get each. Call [`filled`](Self::filled) after.
    pub fn missing(&self, replica: &Replica, rect: &Rect) -> Result<Vec<(Rect, Source)>> {
        let device = &replica.device;
        let near = |cell: &Cell| cell.copies.iter().position(|copy| copy.device.place == device.place);
        let unreachable =
            |cell: &Cell| cell.is_away() && near(cell).is_none() && !device.can_copy_from(&cell.copies[0].device);
        loop {
            let (mut state, cells) = self.settled(rect);
            if cells.iter().all(|&id| state.cells[id].is_in(replica)) {
                return Ok(Vec::new());
            }
            self.write_off(&mut state, &cells);
            self.check_poison(rect)?;
            if cells.iter().any(|&id| unreachable(&state.cells[id])) {
                drop(state);
                self.allocate_host()?;
                self.download(rect, unreachable)?;
                continue;
            }
            let mut pieces: Vec<(Rect, Source)> = Vec::new();
            for id in cells.into_iter().filter(|&id| !state.cells[id].is_in(replica)) {
                let (area, cell) = (state.cells.rect(id), &state.cells[id]);
                let source = match near(cell) {
                    _ if cell.zero => Source::Zeros,
                    Some(at) => Source::Replica(InUse::new(&cell.copies[at])),
                    None if cell.host => Source::Host,
                    None => Source::Replica(InUse::new(&cell.copies[0])),
                };
                if !pieces.last_mut().is_some_and(|(run, last)| last.is(&source) && run.absorb(&area)) {
                    pieces.push((area, source));
                }
            }
            let uploaded = pieces.iter().filter(|piece| piece.1.is(&Source::Host)).map(|piece| piece.0.area()).sum();
            if uploaded > 0 {
                self.allocate_host()?;
                self.count_traffic(&mut state, device, uploaded);
            }
            return Ok(pieces);
        }
    }

    /// Records that the copy of `rect` into `replica` has been enqueued.
    pub fn filled(&self, replica: &InUse, rect: &Rect) {
        let (mut state, cells) = self.settled(rect);
        cells.into_iter().for_each(|id| state.cells[id].copies.push(replica.share()));
    }

    /// Records that a task which writes `rect` in `replica` has been enqueued.
    pub fn written(&self, replica: &InUse, rect: &Rect) {
        self.assign(rect, Cell { copies: [replica.share()].into(), ..Cell::default() });
    }

    /// Drops a replica, after writing back what only it holds. Returns false if it is in use. Only its device's
    /// thread calls this.
    pub fn evict(&self, replica: &Replica) -> Result<bool> {
        let owns = |cell: &Cell| cell.is_away() && std::ptr::eq(&*cell.copies[0], replica);
        loop {
            let (mut state, cells) = self.settled(&replica.rect);
            if replica.is_in_use() {
                return Ok(false);
            } else if cells.iter().any(|&id| owns(&state.cells[id])) {
                drop(state);
                self.allocate_host()?;
                self.download(&replica.rect, owns)?;
                continue;
            }
            cells.into_iter().for_each(|id| state.cells[id].copies.retain(|copy| !std::ptr::eq(&**copy, replica)));
            state.replicas.remove(&(replica.device.place, replica.rect));
            return Ok(true);
        }
    }

    /// Poisons what only `replica` holds, when it cannot be written back.
    pub fn abandon(&self, replica: &Replica, cause: &crate::Error) {
        let (mut state, cells) = self.settled(&replica.rect);
        for id in cells {
            if state.cells[id].is_away() && std::ptr::eq(&*state.cells[id].copies[0], replica) {
                self.poison(&state.cells.rect(id), cause);
                state.cells[id] = Cell { host: true, ..Cell::default() };
            }
        }
    }

    /// Drops every device copy, with no write-back, and unpins. Nothing may use the root's contents again.
    pub fn forget(&self) {
        self.clear_memos();
        if !self.is_managed() {
            return;
        }
        let mut state = self.settled(&self.whole).0;
        state.cells = RegionMap::new(self.whole, Cell { host: true, ..Cell::default() });
        state.replicas.clear();
        if let Pin::By(device, address) = std::mem::replace(&mut state.pin, Pin::Refused) {
            device.backend.unpin(std::ptr::with_exposed_provenance_mut(address));
        }
    }
}

impl Source {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Replica(a), Self::Replica(b)) => std::ptr::eq(&**a, &**b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}
