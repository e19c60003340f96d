//! Data with an owner.

use std::ops::Deref;

use starpu_core::{Handle, KindMut, Matrix, Plain, ReadGuard, Result, Variable, WriteGuard};

use crate::World;
use crate::cache::Id;

/// Data that one rank owns, and that tasks take as they take a handle. The others hold memory for it only while they
/// have a copy.
pub struct Distributed<'w, K: KindMut + ?Sized> {
    pub(crate) world: &'w World,
    pub(crate) id: Id,
    owner: usize,
    handle: Handle<'static, K>,
}

impl World {
    /// `make` is told whether this rank is the owner.
    #[track_caller]
    pub(crate) fn add<K: KindMut<Element: Plain> + ?Sized>(
        &self,
        owner: usize,
        (rows, cols): (usize, usize),
        make: impl FnOnce(bool) -> Handle<'static, K>,
    ) -> Distributed<'_, K> {
        assert!(owner < self.size(), "the owner is {owner}, but there are {} ranks", self.size());
        let (handle, directory) = (make(owner == self.rank()), &mut *self.directory.borrow_mut());
        directory.step(
            [owner, rows, cols]
                .map(|word| word as u64)
                .into_iter()
                .chain(std::any::type_name::<K>().bytes().map(u64::from)),
        );
        let id = directory.add(owner, rows * cols * size_of::<K::Element>(), Box::new(handle.clone()));
        handle.set_tag(id as u64 + 1);
        Distributed { world: self, id, owner, handle }
    }

    /// A single value.
    ///
    /// # Panics
    /// If there is no rank `owner`. So too for the next two.
    #[track_caller]
    pub fn variable<T: Plain>(&self, owner: usize, value: T) -> Distributed<'_, Variable<T>> {
        self.add(owner, (1, 1), |_| self.runtime().variable(value))
    }

    /// A vector. Only its owner calls `element`.
    #[track_caller]
    pub fn vector<T: Plain>(
        &self,
        owner: usize,
        length: usize,
        element: impl FnMut(usize) -> T,
    ) -> Distributed<'_, [T]> {
        let rt = self.runtime();
        self.add(owner, (length, 1), |is_mine| {
            if is_mine { rt.register((0..length).map(element).collect::<Vec<_>>()) } else { rt.temporary(length) }
        })
    }

    /// A matrix. Only its owner calls `element`.
    #[track_caller]
    pub fn matrix<T: Plain>(
        &self,
        owner: usize,
        rows: usize,
        cols: usize,
        element: impl FnMut(usize, usize) -> T,
    ) -> Distributed<'_, Matrix<T>> {
        let rt = self.runtime();
        self.add(owner, (rows, cols), |is_mine| {
            if is_mine { rt.register(Matrix::from_fn(rows, cols, element)) } else { rt.temporary_matrix(rows, cols) }
        })
    }
}

impl<K: KindMut<Element: Plain> + ?Sized> Distributed<'_, K> {
    /// The rank that owns it.
    pub fn owner(&self) -> usize {
        self.owner
    }

    /// A step of the program that needs the data up to date: for these ranks to read, or else for its owner to change.
    pub(crate) fn access(&self, step: u64, readers: Option<std::ops::Range<usize>>) -> Result<()> {
        let directory = &mut *self.world.directory.borrow_mut();
        directory.step([step, self.id as u64]);
        directory.settle(self.id, None)?;
        readers.is_none().then(|| directory.invalidate(self.id));
        readers.into_iter().flatten().try_for_each(|rank| directory.bring(self.id, rank))
    }

    /// Sends the data to every rank, and lends it for reading. Every rank calls this.
    ///
    /// # Errors
    /// As [`Handle::read`], and if the ranks have not run the same program.
    pub fn read(&self) -> Result<ReadGuard<'static, K>> {
        self.access(1, Some(0..self.world.size()))?;
        self.world.fence()?;
        self.handle.read()
    }

    /// Lends the data to its owner for writing. Every rank calls this, and the others get `None`.
    ///
    /// # Errors
    /// As [`read`](Self::read), but only the owner hears of poison.
    pub fn write(&self) -> Result<Option<WriteGuard<'static, K>>> {
        self.access(2, None)?;
        self.world.fence()?;
        (self.owner == self.world.rank()).then(|| self.handle.write()).transpose()
    }

    /// As [`Handle::discard`]. Every rank calls this.
    pub fn discard(&self) -> Result<()> {
        self.access(3, None).map(|()| self.handle.discard())
    }

    /// As [`Handle::clear_poison`]. Every rank calls this.
    pub fn clear_poison(&self) -> Result<()> {
        self.access(4, None).map(|()| self.handle.clear_poison())
    }
}

/// The handle is for `name::task(..)` and for its shape. On a rank that is not the owner, its contents mean nothing.
impl<K: KindMut + ?Sized> Deref for Distributed<'_, K> {
    type Target = Handle<'static, K>;

    fn deref(&self) -> &Self::Target {
        &self.handle
    }
}

impl<K: KindMut + ?Sized> Drop for Distributed<'_, K> {
    fn drop(&mut self) {
        // A clone of the handle must not pass for the next data with this number.
        self.handle.set_tag(0);
        self.world.directory.borrow_mut().remove(self.id);
    }
}
