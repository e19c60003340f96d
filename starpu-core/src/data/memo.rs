//! What kernels keep with a registered sparse matrix.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// A block of rows: the address of its first row pointer, and how many there are.
type Rows = (usize, usize);
/// The entries that a memo counts as, besides those of its rows.
const OVERHEAD: usize = 16;

pub(crate) struct Memos {
    /// Overlapping blocks could add up without end, so all are dropped once they cover more entries than this.
    most: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    memos: HashMap<(Rows, TypeId), Arc<dyn Any + Send + Sync>>,
    entries: usize,
}

impl Memos {
    pub fn new(entries: usize) -> Self {
        Self { most: 2 * entries + 64 * OVERHEAD, kept: Mutex::default() }
    }

    pub fn get<M: Any + Default + Send + Sync>(&self, rows: Rows, entries: usize) -> Arc<M> {
        let (key, mut kept) = ((rows, TypeId::of::<M>()), self.kept.lock());
        if !kept.memos.contains_key(&key) {
            if kept.entries + entries + OVERHEAD > self.most {
                *kept = Kept::default();
            }
            kept.entries += entries + OVERHEAD;
            kept.memos.insert(key, Arc::new(M::default()));
        }
        Arc::clone(&kept.memos[&key]).downcast().expect("the key has the type")
    }

    pub fn clear(&self) {
        let kept = std::mem::take(&mut *self.kept.lock());
        // A memo's destructor is the user's code. Its panic has been printed, and nobody is there to take it.
        let _ = crate::Error::catch(|| {
            drop(kept);
            Ok(())
        });
    }
}

impl std::fmt::Debug for Memos {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
