//! The program's own access to registered data.

use std::fmt;
use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::slice;

use smallvec::SmallVec;

use crate::task::lease::Lease;
use crate::task::{Access, View};
use crate::{Csr, CsrRef, Handle, Kind, KindMut, Matrix, MatrixMut, MatrixRef, Result, Variable};

/// Lends data for reading. Tasks that write it queue until this is dropped. It stays on its thread.
pub struct ReadGuard<'a, K: ?Sized> {
    // Declared first, so that it ends before the handle does.
    _lease: Lease,
    views: SmallVec<View, 1>,
    _handle: Handle<'a, K>,
}

/// Lends data for writing. Tasks that use it queue until this is dropped. It stays on its thread.
pub struct WriteGuard<'a, K: ?Sized>(ReadGuard<'a, K>);

impl<'a, K: Kind + ?Sized> ReadGuard<'a, K> {
    fn take(handle: &Handle<'a, K>, access: Access, wait: bool) -> Result<Option<Self>> {
        // A CSR's structure is never written, so it is always valid on the host.
        let lease = handle.owner.shared.lease(slice::from_ref(handle.contents()), access, wait)?;
        let views = handle.parts.iter().map(|part| part.view()).collect();
        Ok(lease.map(|lease| Self { _lease: lease, views, _handle: handle.clone() }))
    }

    pub(super) fn wait(handle: &Handle<'a, K>) -> Result<Self> {
        Ok(Self::take(handle, Access::Read, true)?.expect("it waited"))
    }

    pub(super) fn attempt(handle: &Handle<'a, K>) -> Result<Option<Self>> {
        Self::take(handle, Access::Read, false)
    }

    fn get(&self) -> K::Ref<'_> {
        // SAFETY: the lease keeps writers out, and the handle keeps the memory, while `self` is borrowed.
        unsafe { K::shared(&mut &self.views[..]) }
    }
}

impl<'a, K: Kind + ?Sized> WriteGuard<'a, K> {
    pub(super) fn wait(handle: &Handle<'a, K>) -> Result<Self> {
        Ok(Self(ReadGuard::take(handle, Access::ReadWrite, true)?.expect("it waited")))
    }

    fn get(&self) -> K::Ref<'_> {
        self.0.get()
    }

    fn get_mut(&mut self) -> K::Mut<'_>
    where
        K: KindMut,
    {
        // SAFETY: the lease keeps everything else out, and the handle keeps the memory, while `self` is borrowed.
        unsafe { K::exclusive(&mut &self.0.views[..]) }
    }
}

macro_rules! reading {
    ($($guard:ident)*) => {$(
        impl<T: Send + Sync + 'static> Deref for $guard<'_, [T]> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                self.get()
            }
        }

        impl<T: Send + Sync + 'static> Deref for $guard<'_, Variable<T>> {
            type Target = T;

            fn deref(&self) -> &T {
                self.get()
            }
        }

        impl<T: Send + Sync + 'static> $guard<'_, Matrix<T>> {
            /// The number of rows.
            pub fn rows(&self) -> usize {
                self.get().rows()
            }

            /// The number of columns.
            pub fn cols(&self) -> usize {
                self.get().cols()
            }

            /// Column `j`.
            pub fn col(&self, j: usize) -> &[T] {
                self.get().col(j)
            }

            /// The matrix as a codelet reads it.
            pub fn view(&self) -> MatrixRef<'_, T> {
                self.get()
            }
        }

        impl<T: Send + Sync + 'static> Index<(usize, usize)> for $guard<'_, Matrix<T>> {
            type Output = T;

            #[track_caller]
            fn index(&self, at: (usize, usize)) -> &T {
                self.get().at(at)
            }
        }

        impl<T: Send + Sync + 'static> $guard<'_, Csr<T>> {
            /// The matrix as a codelet reads it.
            pub fn view(&self) -> CsrRef<'_, T> {
                self.get()
            }
        }

        impl<K: Kind + ?Sized> fmt::Debug for $guard<'_, K>
        where
            for<'v> K::Ref<'v>: fmt::Debug,
        {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.get().fmt(f)
            }
        }
    )*};
}

reading!(ReadGuard WriteGuard);

impl<T: Send + Sync + 'static> DerefMut for WriteGuard<'_, [T]> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.get_mut()
    }
}

impl<T: Send + Sync + 'static> DerefMut for WriteGuard<'_, Variable<T>> {
    fn deref_mut(&mut self) -> &mut T {
        self.get_mut()
    }
}

impl<T: Send + Sync + 'static> WriteGuard<'_, Matrix<T>> {
    /// The matrix as a codelet writes it.
    pub fn view_mut(&mut self) -> MatrixMut<'_, T> {
        self.get_mut()
    }
}

impl<T: Send + Sync + 'static> IndexMut<(usize, usize)> for WriteGuard<'_, Matrix<T>> {
    #[track_caller]
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        self.get_mut().at_mut(at)
    }
}

impl<T: Send + Sync + 'static> WriteGuard<'_, Csr<T>> {
    /// The stored values. The structure cannot change.
    pub fn values_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `get_mut`. The values are the last part.
        unsafe { <[T]>::exclusive(&mut &self.0.views[2..]) }
    }
}
