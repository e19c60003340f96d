//! Accumulation into elements that other iterations may update at the same time.

use std::mem::transmute_copy;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

/// Replaces `*at` with `change(*at)` in one step. It writes nothing if that is no change.
///
/// # Safety
/// `T` is a primitive, `at` is valid and aligned to its size, and all access that overlaps in time comes here.
#[inline(always)]
pub unsafe fn update<T: Copy>(at: *mut T, change: impl Fn(T) -> T) {
    macro_rules! through {
        ($atomic:ty) => {
            // SAFETY: the caller's contract, and the integer has the size of `T`.
            unsafe {
                let step = |old| Some(transmute_copy(&change(transmute_copy(&old)))).filter(|new| *new != old);
                let _ = <$atomic>::from_ptr(at.cast()).try_update(Relaxed, Relaxed, step);
            }
        };
    }
    match size_of::<T>() {
        1 => through!(AtomicU8),
        2 => through!(AtomicU16),
        4 => through!(AtomicU32),
        _ => through!(AtomicU64),
    }
}
