//! What can be registered, and the roots that it becomes.

use std::sync::Arc;

use super::handle::Parts;
use super::memo::Memos;
use super::region::Rect;
use super::root::{Part, Root};
use crate::runtime::Shared;
use crate::{Csr, CsrRef, Handle, Kind, Matrix, MatrixMut};

/// Data that [`Runtime::register`](crate::Runtime::register) takes, if `'a` is `'static`, or that
/// [`Scope::register`](crate::Scope::register) takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be registered",
    note = "register a `Vec`, a `Matrix` or a `Csr`; a scope also takes borrowed ones, and `variable` takes one value"
)]
pub trait Register<'a> {
    /// The kind of the handle.
    type Kind: Kind + ?Sized;

    #[doc(hidden)]
    fn into_parts(self) -> Registered<Self::Kind>;
}

/// The parts of a root handle of kind `K`. Nothing outside this crate can make one.
pub struct Registered<K: ?Sized>(Parts, std::marker::PhantomData<fn(&K) -> &K>);

impl<K: ?Sized> Registered<K> {
    pub(crate) fn dense(root: Arc<Root>) -> Self {
        Self([Part::whole(&root)].into(), std::marker::PhantomData)
    }

    fn sparse(cols: usize, roots: [Arc<Root>; 3]) -> Self {
        let memos =
            std::ptr::from_ref::<Memos>(roots[2].memos.get_or_init(|| Box::new(Memos::new(roots[2].whole.rows))));
        let parts =
            roots.iter().zip([memos.expose_provenance(), cols, 0]).map(|(root, tag)| Part::new(root, root.whole, tag));
        Self(parts.collect(), std::marker::PhantomData)
    }
}

pub(crate) fn register<'a, K: Kind + ?Sized>(shared: &Arc<Shared>, data: Registered<K>) -> Handle<'a, K> {
    Handle::new(shared, data.0)
}

fn owned<T: Send + Sync>(data: Vec<T>) -> Arc<Root> {
    let length = data.len();
    Root::owned(data, Rect::whole(length, 1), length)
}

/// # Safety
/// As [`Root::borrowed`].
unsafe fn borrowed<T: Send + Sync>(data: *mut [T]) -> Arc<Root> {
    // SAFETY: the caller's contract.
    unsafe { Root::borrowed(data.cast::<T>(), Rect::whole(data.len(), 1), data.len()) }
}

impl<T: Send + Sync + 'static> Register<'_> for Vec<T> {
    type Kind = [T];

    fn into_parts(self) -> Registered<[T]> {
        Registered::dense(owned(self))
    }
}

impl<T: Send + Sync + 'static> Register<'_> for Matrix<T> {
    type Kind = Self;

    fn into_parts(self) -> Registered<Self> {
        Registered::dense(Root::owned(self.data, Rect::whole(self.rows, self.cols), self.ld))
    }
}

impl<T: Send + Sync + 'static> Register<'_> for Csr<T> {
    type Kind = Self;

    fn into_parts(self) -> Registered<Self> {
        Registered::sparse(self.cols, [owned(self.row_ptr), owned(self.columns), owned(self.values)])
    }
}

// The borrows below outlast their roots' use: a scope ends every task and guard on them before `'a` ends.

impl<'a, T: Send + Sync + 'static> Register<'a> for &'a mut [T] {
    type Kind = [T];

    fn into_parts(self) -> Registered<[T]> {
        // SAFETY: see above.
        Registered::dense(unsafe { borrowed(self) })
    }
}

impl<'a, T: Send + Sync + 'static> Register<'a> for &'a mut Vec<T> {
    type Kind = [T];

    fn into_parts(self) -> Registered<[T]> {
        self.as_mut_slice().into_parts()
    }
}

impl<'a, T: Send + Sync + 'static, const N: usize> Register<'a> for &'a mut [T; N] {
    type Kind = [T];

    fn into_parts(self) -> Registered<[T]> {
        self.as_mut_slice().into_parts()
    }
}

impl<'a, T: Send + Sync + 'static> Register<'a> for MatrixMut<'a, T> {
    type Kind = Matrix<T>;

    fn into_parts(mut self) -> Registered<Matrix<T>> {
        // SAFETY: see above.
        Registered::dense(unsafe {
            Root::borrowed(self.as_mut_ptr(), Rect::whole(self.rows(), self.cols()), self.ld())
        })
    }
}

impl<'a, T: Send + Sync + 'static> Register<'a> for &'a mut Matrix<T> {
    type Kind = Matrix<T>;

    fn into_parts(self) -> Registered<Matrix<T>> {
        self.view_mut().into_parts()
    }
}

impl<'a, T: Send + Sync + 'static> Register<'a> for &'a mut Csr<T> {
    type Kind = Csr<T>;

    fn into_parts(self) -> Registered<Csr<T>> {
        let CsrRef { cols, row_ptr, columns, .. } = self.view();
        let [row_ptr, columns] = [row_ptr, columns].map(|indices| std::ptr::from_ref(indices).cast_mut());
        // SAFETY: see above. Nothing writes a CSR's structure.
        Registered::sparse(cols, unsafe { [borrowed(row_ptr), borrowed(columns), borrowed(&mut self.values[..])] })
    }
}
