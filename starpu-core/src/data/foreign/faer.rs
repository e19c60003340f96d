//! `faer`

use faer::{Mat, MatMut, MatRef};

use super::{leading_dimension, register_as};
use crate::{Error, Matrix, MatrixMut, MatrixRef, Result};

impl<'a, T> TryFrom<MatRef<'a, T>> for MatrixRef<'a, T> {
    type Error = Error;

    fn try_from(view: MatRef<'a, T>) -> Result<Self> {
        let ld = leading_dimension(view.shape(), (view.row_stride(), view.col_stride()))?;
        // SAFETY: these are the view's own elements.
        Ok(unsafe { Self::from_raw(view.as_ptr(), view.nrows(), view.ncols(), ld) })
    }
}

impl<'a, T> TryFrom<MatMut<'a, T>> for MatrixMut<'a, T> {
    type Error = Error;

    fn try_from(view: MatMut<'a, T>) -> Result<Self> {
        let ld = MatrixRef::try_from(view.as_ref())?.ld();
        // SAFETY: these are the view's own elements, and it is consumed.
        Ok(unsafe { Self::from_raw(view.as_ptr_mut(), view.nrows(), view.ncols(), ld) })
    }
}

impl<'a, T> From<MatrixRef<'a, T>> for MatRef<'a, T> {
    fn from(view: MatrixRef<'a, T>) -> Self {
        // SAFETY: these are the view's own elements.
        unsafe { Self::from_raw_parts(view.as_ptr(), view.rows(), view.cols(), 1, view.ld() as isize) }
    }
}

register_as! {
    impl<'a, T: Clone> Mat<T> => Matrix<T>, |owned| Matrix::from_fn(owned.nrows(), owned.ncols(), |i, j| owned[(i, j)].clone());
    impl<'a, T> &'a mut Mat<T> => Matrix<T>, |owned| MatrixMut::try_from(owned.as_mut()).expect("a `Mat` is column-major");
}
