//! A registered buffer, and the rectangles of it that handles name.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::coherence::Coherence;
use super::memo::Memos;
use super::region::{Rect, RegionMap};
use crate::task::View;
use crate::task::history::SharedHistory;
use crate::{Error, ErrorKind, Result};

/// One buffer, with all that the runtime knows about it.
#[repr(C, align(64))]
pub(crate) struct Root {
    /// Null until a temporary is first used on the host, and again once the memory is released.
    host: AtomicPtr<u8>,
    pub whole: Rect,
    pub ld: usize,
    pub element: usize,
    poisoned: AtomicBool,
    /// Whether the host's copy may be missing or stale. If not, host tasks skip [`Coherence`].
    managed: AtomicBool,
    // The fields above fill the line that workers read. Submission writes the history.
    pub history: SharedHistory,
    align: usize,
    storage: Mutex<Option<Storage>>,
    poison: Mutex<Option<Box<RegionMap<Option<Error>>>>>,
    pub coherence: Coherence,
    /// What a library knows it by.
    pub tag: AtomicU64,
    /// Set in the values of a CSR.
    pub memos: OnceLock<Box<Memos>>,
}

/// Host memory that a root owns: the parts of a `Vec`.
struct Storage {
    data: *mut u8,
    length: usize,
    capacity: usize,
    layout: Layout,
    drop_elements: unsafe fn(*mut u8, usize),
}

// SAFETY: only vectors of `Send` elements become a `Storage`.
unsafe impl Send for Storage {}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: these are the parts of a `Vec`, which nothing else owns.
        unsafe {
            (self.drop_elements)(self.data, self.length);
            if self.layout.size() > 0 {
                alloc::dealloc(self.data, self.layout);
            }
        }
    }
}

impl Root {
    fn new(host: *mut u8, whole: Rect, ld: usize, element: Layout, storage: Option<Storage>) -> Arc<Self> {
        Arc::new(Self {
            host: AtomicPtr::new(host),
            whole,
            ld,
            element: element.size(),
            poisoned: AtomicBool::new(false),
            managed: AtomicBool::new(host.is_null()),
            history: SharedHistory::new(whole),
            align: element.align(),
            storage: Mutex::new(storage),
            poison: Mutex::new(None),
            tag: AtomicU64::new(0),
            memos: OnceLock::new(),
            coherence: Coherence::new(host.is_null()),
        })
    }

    /// Takes over `data`, which holds `whole` with columns `ld` apart.
    pub fn owned<T: Send + Sync>(data: Vec<T>, whole: Rect, ld: usize) -> Arc<Self> {
        let mut data = ManuallyDrop::new(data);
        let storage = Storage {
            data: data.as_mut_ptr().cast(),
            length: data.len(),
            capacity: data.capacity(),
            layout: Layout::array::<T>(data.capacity()).expect("a Vec has this layout"),
            // SAFETY: `Storage::drop` passes the vector's own pointer and length.
            drop_elements: |data, length| unsafe {
                ptr::slice_from_raw_parts_mut(data.cast::<T>(), length).drop_in_place()
            },
        };
        Self::new(storage.data, whole, ld, Layout::new::<T>(), Some(storage))
    }

    /// # Safety
    /// `data` holds `whole` with columns `ld` apart, for as long as a task or a guard can reach the root.
    pub unsafe fn borrowed<T: Send + Sync>(data: *mut T, whole: Rect, ld: usize) -> Arc<Self> {
        Self::new(data.cast(), whole, ld, Layout::new::<T>(), None)
    }

    /// Zeros that take no memory until they are used. The element type must be [`Plain`](crate::Plain).
    pub fn temporary(whole: Rect, element: Layout) -> Arc<Self> {
        Self::new(ptr::null_mut(), whole, whole.rows, element, None)
    }

    pub fn element_layout(&self) -> Layout {
        Layout::from_size_align(self.element, self.align).expect("taken from a type")
    }

    /// The size of the data, without padding.
    pub fn bytes(&self) -> usize {
        self.whole.rows.saturating_mul(self.whole.cols).saturating_mul(self.element)
    }

    /// The host address of a rectangle's first element.
    #[inline]
    pub fn host_address(&self, rect: &Rect) -> *mut u8 {
        let offset = if rect.is_empty() { 0 } else { (rect.row + rect.col * self.ld) * self.element };
        self.host.load(Ordering::Acquire).wrapping_add(offset)
    }

    /// The bytes from the first element of `rect` to the end of its last.
    pub fn host_span(&self, rect: &Rect) -> usize {
        if rect.is_empty() { 0 } else { ((rect.cols - 1) * self.ld + rect.rows) * self.element }
    }

    /// Gives a temporary its zeroed host memory, if it has none yet.
    pub fn allocate_host(&self) -> Result<()> {
        let mut storage = self.storage.lock();
        if !self.host.load(Ordering::Relaxed).is_null() {
            return Ok(());
        }
        let refused = || Error::new(ErrorKind::Resource, format_args!("cannot allocate {} bytes", self.bytes()));
        let layout = Layout::from_size_align(self.bytes(), self.align).map_err(|_| refused())?;
        let data = match layout.size() {
            0 => ptr::without_provenance_mut(self.align),
            // SAFETY: the size is not zero.
            _ => unsafe { alloc::alloc_zeroed(layout) },
        };
        if data.is_null() {
            return Err(refused());
        }
        let length = self.whole.area();
        *storage = Some(Storage { data, length, capacity: length, layout, drop_elements: |_, _| {} });
        self.host.store(data, Ordering::Release);
        Ok(())
    }

    /// Takes a temporary's host memory away again. Its contents are zeros, and nothing is using it.
    pub(super) fn free_host(&self) {
        let mut storage = self.storage.lock();
        self.host.store(ptr::null_mut(), Ordering::Release);
        *storage = None;
    }

    #[inline]
    pub fn is_managed(&self) -> bool {
        self.managed.load(Ordering::Acquire)
    }

    pub fn set_managed(&self) {
        self.managed.store(true, Ordering::Release);
    }

    /// Whether a host task may go ahead with no further look.
    #[inline]
    pub fn is_ordinary(&self) -> bool {
        !self.is_managed() && !self.poisoned.load(Ordering::Acquire)
    }

    /// Called when the contents are about to change or to go.
    pub fn clear_memos(&self) {
        self.memos.get().inspect(|memos| memos.clear());
    }

    /// Frees every copy. No task or guard may be using the root.
    pub fn release(&self) {
        self.forget();
        let storage = self.storage.lock().take();
        // An element's destructor is the user's code. Its panic has been printed, and nobody is there to take it.
        let _ = Error::catch(|| {
            drop(storage);
            Ok(())
        });
    }

    /// Takes back the vector, unless the memory is borrowed.
    ///
    /// # Safety
    /// The elements are `T`s, the host's copy is valid, and nothing will use the root again.
    pub unsafe fn take<T>(&self) -> Option<Vec<T>> {
        self.forget();
        let storage = ManuallyDrop::new(self.storage.lock().take()?);
        // SAFETY: a `Storage` is the parts of a `Vec<T>`, and is not dropped.
        Some(unsafe { Vec::from_raw_parts(storage.data.cast(), storage.length, storage.capacity) })
    }

    /// The cause, if any of `rect` is poisoned.
    #[inline]
    pub fn check_poison(&self, rect: &Rect) -> Result<()> {
        if !self.poisoned.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut poison = self.poison.lock();
        let cause = poison.as_mut().and_then(|map| map.cover(rect).into_iter().find_map(|id| map[id].clone()));
        cause.map_or(Ok(()), Err)
    }

    /// Poisons what is not yet poisoned in `rect`.
    pub fn poison(&self, rect: &Rect, cause: &Error) {
        let mut poison = self.poison.lock();
        let map = poison.get_or_insert_with(|| Box::new(RegionMap::new(self.whole, None)));
        for id in map.cover(rect) {
            map[id].get_or_insert_with(|| cause.clone());
        }
        self.poisoned.store(true, Ordering::Release);
    }

    pub fn clear_poison(&self, rect: &Rect) {
        let mut poison = self.poison.lock();
        if *rect == self.whole {
            *poison = None;
            self.poisoned.store(false, Ordering::Release);
        } else if let Some(map) = poison.as_mut() {
            map.cover(rect).into_iter().for_each(|id| map[id] = None);
        }
    }
}

/// A rectangle of a root. It has a cache line to itself, apart from its reference count, which submission changes.
#[repr(align(64))]
pub(crate) struct Part {
    pub root: Arc<Root>,
    pub rect: Rect,
    /// Passed to codelets as [`View::tag`].
    pub tag: usize,
    /// The cell of the root's history that was last found to be `rect`.
    pub cell: AtomicU32,
}

impl Part {
    pub fn new(root: &Arc<Root>, rect: Rect, tag: usize) -> Arc<Self> {
        Arc::new(Self { root: Arc::clone(root), rect, tag, cell: AtomicU32::new(0) })
    }

    pub fn whole(root: &Arc<Root>) -> Arc<Self> {
        Self::new(root, root.whole, 0)
    }

    pub fn bytes(&self) -> usize {
        self.rect.area().saturating_mul(self.root.element)
    }

    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.root, &other.root) && self.rect.overlaps(&other.rect)
    }

    /// The part in host memory.
    #[inline]
    pub fn view(&self) -> View {
        let Rect { rows, cols, .. } = self.rect;
        View { base: self.root.host_address(&self.rect), offset: 0, rows, cols, ld: self.root.ld, tag: self.tag }
    }
}
