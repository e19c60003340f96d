//! A device's memory: a cache of freed blocks, and replicas that are evicted least recently used first.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::backend::{Raw, Span};
use super::streams::Uses;
use super::{Device, add};
use crate::Result;
use crate::data::region::Rect;
use crate::data::root::Root;
use crate::task::View;

/// Allocations are whole words, since narrow atomics work on the word round their element, and then some, so that
/// near sizes share cached blocks.
pub(super) fn rounded(bytes: usize) -> usize {
    bytes.checked_next_multiple_of(256).unwrap_or(usize::MAX)
}

#[derive(Default)]
pub(super) struct Memory {
    pool: Mutex<Pool>,
    /// Replicas by the time at which they were filed, which is no later than their last use.
    by_age: Mutex<BTreeMap<u64, Weak<Replica>>>,
    clock: AtomicU64,
}

#[derive(Default)]
struct Pool {
    /// Bytes in blocks that count towards the device's limit.
    held: usize,
    cached: usize,
    free: HashMap<usize, Vec<Raw>>,
}

/// An allocation, which returns to the cache when dropped. No operation may be using it by then.
pub(crate) struct Block {
    raw: Raw,
    bytes: usize,
    /// False for the runtime's own small buffers.
    counted: bool,
    pub device: Arc<Device>,
}

impl Block {
    pub(super) fn span(&self, offset: usize) -> Span {
        Span { base: self.raw.0, offset, pitch: 0, on_host: false }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = self.device.memory.pool.lock();
        pool.held -= if self.counted { self.bytes } else { 0 };
        pool.cached += self.bytes;
        pool.free.entry(self.bytes).or_default().push(self.raw);
    }
}

/// A device's copy of one rectangle of a root, with its columns packed.
pub(crate) struct Replica {
    block: Block,
    pub rect: Rect,
    pub element: usize,
    root: Weak<Root>,
    users: AtomicUsize,
    filed: AtomicU64,
    used: AtomicU64,
    pub(super) uses: Mutex<Uses>,
}

impl Deref for Replica {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.block
    }
}

impl Replica {
    pub(super) fn span(&self, rect: &Rect) -> Span {
        let first = rect.row - self.rect.row + (rect.col - self.rect.col) * self.rect.rows;
        Span { pitch: self.rect.rows * self.element, ..self.block.span(first * self.element) }
    }

    pub(super) fn view(&self, rect: &Rect, tag: usize) -> View {
        let Span { base, offset, .. } = self.span(rect);
        View { base, offset, rows: rect.rows, cols: rect.cols, ld: self.rect.rows, tag }
    }

    pub fn is_in_use(&self) -> bool {
        self.users.load(Ordering::Acquire) > 0
    }

    pub(super) fn touch(&self) {
        self.used.store(self.device.memory.tick(), Ordering::Relaxed);
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.device.memory.by_age.lock().remove(&self.filed.load(Ordering::Relaxed));
    }
}

/// Keeps a replica from being evicted. It is made under the lock of the root's coherence.
pub(crate) struct InUse(Arc<Replica>);

impl InUse {
    pub fn new(replica: &Arc<Replica>) -> Self {
        replica.users.fetch_add(1, Ordering::Relaxed);
        Self(Arc::clone(replica))
    }

    pub fn share(&self) -> Arc<Replica> {
        Arc::clone(&self.0)
    }
}

impl Deref for InUse {
    type Target = Replica;

    fn deref(&self) -> &Replica {
        &self.0
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.users.fetch_sub(1, Ordering::Release);
    }
}

impl Memory {
    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }
}

impl Device {
    /// A block, evicting what is not in use to make room. Gives `None` if that is not enough.
    pub(super) fn allocate(self: &Arc<Self>, bytes: usize, counted: bool) -> Result<Option<Block>> {
        let bytes = rounded(bytes);
        let claim = if counted { bytes } else { 0 };
        let mut refusals = 0;
        loop {
            let mut pool = self.memory.pool.lock();
            if claim <= self.info.memory - pool.held {
                let mut raw = pool.free.get_mut(&bytes).and_then(Vec::pop);
                if raw.is_some() {
                    pool.cached -= bytes;
                } else {
                    // The cache may grow as large as the data, or 64 MiB, within the limit.
                    let spare = (self.info.memory - pool.held - claim).min(pool.held.max(64 << 20));
                    self.shrink(&mut pool, if refusals > 0 { 0 } else { spare });
                    raw = self.backend.allocate(bytes)?;
                }
                if let Some(raw) = raw {
                    pool.held += claim;
                    return Ok(Some(Block { raw, bytes, counted, device: Arc::clone(self) }));
                }
                refusals += 1;
                if refusals == 1 {
                    continue;
                }
            }
            drop(pool);
            if !self.evict_oldest()? {
                return Ok(None);
            }
        }
    }

    fn shrink(&self, pool: &mut Pool, keep: usize) {
        let Pool { cached, free, .. } = pool;
        if *cached > keep {
            free.retain(|&bytes, blocks| {
                while *cached > keep
                    && let Some(raw) = blocks.pop()
                {
                    *cached -= bytes;
                    // SAFETY: a cached block has no user.
                    unsafe { self.backend.free(raw) }
                }
                !blocks.is_empty()
            });
        }
    }

    /// Files a new replica of `rect`, with nothing valid in it.
    pub(super) fn new_replica(&self, block: Block, root: &Arc<Root>, rect: Rect) -> InUse {
        let now = self.memory.tick();
        let (users, uses, filed, used) = (AtomicUsize::new(0), Mutex::default(), now.into(), now.into());
        let replica = Arc::new(Replica {
            block,
            rect,
            element: root.element,
            root: Arc::downgrade(root),
            users,
            filed,
            used,
            uses,
        });
        self.memory.by_age.lock().insert(now, Arc::downgrade(&replica));
        root.add_replica(&replica)
    }

    /// The first replica filed at or after `time`. It is dropped outside the lock, which its destructor takes.
    fn filed_since(&self, time: u64) -> Option<Arc<Replica>> {
        self.memory.by_age.lock().range(time..).find_map(|(_, replica)| replica.upgrade())
    }

    fn evict_oldest(&self) -> Result<bool> {
        let mut time = 0;
        while let Some(replica) = self.filed_since(time) {
            let (filed, used) = (replica.filed.load(Ordering::Relaxed), replica.used.load(Ordering::Relaxed));
            time = filed + 1;
            if used > filed {
                let mut by_age = self.memory.by_age.lock();
                by_age.remove(&filed);
                by_age.insert(used, Arc::downgrade(&replica));
                replica.filed.store(used, Ordering::Relaxed);
            } else if !replica.is_in_use() && replica.root.upgrade().map_or(Ok(false), |root| root.evict(&replica))? {
                add(&self.counts.evictions, 1);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether any replica but these is left. After eviction, one is there only while another thread copies from it.
    pub(super) fn has_other_replica(&self, except: &[Option<InUse>]) -> bool {
        let all =
            std::iter::successors(self.filed_since(0), |last| self.filed_since(last.filed.load(Ordering::Relaxed) + 1));
        all.into_iter().any(|replica| !except.iter().flatten().any(|own| std::ptr::eq(&**own, &*replica)))
    }

    /// Brings all data home and frees all memory.
    pub(super) fn vacate(&self) {
        while let Some(replica) = self.filed_since(0) {
            if let Some(root) = replica.root.upgrade()
                && let Err(cause) = root.evict(&replica).or_else(|_| root.evict(&replica))
            {
                root.abandon(&replica, &cause.context("this data could not be brought home"));
            } else if replica.is_in_use() {
                std::thread::yield_now();
            }
        }
        self.shrink(&mut self.memory.pool.lock(), 0);
    }
}
