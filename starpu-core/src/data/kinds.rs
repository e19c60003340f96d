//! The kinds of data, and how each looks to a codelet.

use std::marker::PhantomData;
use std::slice;

use super::memo::Memos;
use crate::task::View;
use crate::{Csr, CsrRef, Matrix, MatrixMut, MatrixRef};

/// The kind of a handle to a single value.
pub struct Variable<T>(PhantomData<T>);

mod sealed {
    pub trait Sealed {}
    impl<T> Sealed for [T] {}
    impl<T> Sealed for super::Variable<T> {}
    impl<T> Sealed for super::Matrix<T> {}
    impl<T> Sealed for super::Csr<T> {}
}

/// What a [`Handle`](crate::Handle) holds: `[T]`, [`Matrix<T>`], [`Csr<T>`] or [`Variable<T>`].
pub trait Kind: sealed::Sealed + 'static {
    /// The type of one element.
    type Element: Send + Sync;
    /// How a task reads it.
    type Ref<'v>;
    /// How many views it takes.
    #[doc(hidden)]
    const PARTS: usize = 1;

    /// Takes the kind's views off the front of `views`.
    ///
    /// # Safety
    /// They are host views of this kind, which nothing writes during `'v`.
    #[doc(hidden)]
    unsafe fn shared<'v>(views: &mut &[View]) -> Self::Ref<'v>;
}

/// A [`Kind`] that tasks may write: all but [`Csr`].
pub trait KindMut: Kind {
    /// How a task writes it.
    type Mut<'v>;

    /// Takes the kind's view off the front of `views`.
    ///
    /// # Safety
    /// It is a host view of this kind, which nothing else touches during `'v`.
    #[doc(hidden)]
    unsafe fn exclusive<'v>(views: &mut &[View]) -> Self::Mut<'v>;
}

#[inline]
fn next(views: &mut &[View]) -> View {
    *views.split_off_first().expect("a view for each part")
}

macro_rules! dense_kind {
    ($kind:ty, |$view:ident| $shared:ty = $read:expr, $exclusive:ty = $write:expr) => {
        impl<T: Send + Sync + 'static> Kind for $kind {
            type Element = T;
            type Ref<'v> = $shared;

            #[inline]
            unsafe fn shared<'v>(views: &mut &[View]) -> Self::Ref<'v> {
                let $view = next(views);
                // SAFETY: the caller's contract.
                unsafe { $read }
            }
        }

        impl<T: Send + Sync + 'static> KindMut for $kind {
            type Mut<'v> = $exclusive;

            #[inline]
            unsafe fn exclusive<'v>(views: &mut &[View]) -> Self::Mut<'v> {
                let $view = next(views);
                // SAFETY: the caller's contract.
                unsafe { $write }
            }
        }
    };
}

dense_kind!([T], |v| &'v [T] = slice::from_raw_parts(v.data(), v.rows), &'v mut [T] = slice::from_raw_parts_mut(v.data(), v.rows));
dense_kind!(Variable<T>, |v| &'v T = &*v.data(), &'v mut T = &mut *v.data());
dense_kind!(
    Matrix<T>,
    |v| MatrixRef<'v, T> = MatrixRef::from_raw(v.data(), v.rows, v.cols, v.ld),
    MatrixMut<'v, T> = MatrixMut::from_raw(v.data(), v.rows, v.cols, v.ld)
);

/// A CSR is three vectors, so that dependencies and devices know only dense rectangles. The tag of `row_ptr` is the
/// address of the values' memos, that of `columns` is the number of columns, and that of `values` is the first row pointer.
impl<T: Send + Sync + 'static> Kind for Csr<T> {
    type Element = T;
    type Ref<'v> = CsrRef<'v, T>;
    const PARTS: usize = 3;

    #[inline]
    unsafe fn shared<'v>(views: &mut &[View]) -> CsrRef<'v, T> {
        let (memos, cols) = (std::ptr::with_exposed_provenance::<Memos>(views[0].tag), views[1].tag);
        // SAFETY: the caller's contract.
        unsafe {
            CsrRef {
                cols,
                memos: memos.as_ref(),
                row_ptr: <[u32]>::shared(views),
                columns: <[u32]>::shared(views),
                values: <[T]>::shared(views),
            }
        }
    }
}
