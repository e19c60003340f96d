//! `ndarray`

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, ShapeBuilder};

use super::{leading_dimension, register_as};
use crate::{Error, Matrix, MatrixMut, MatrixRef, Result};

/// The elements in their logical order, in the array's own memory if they lie so.
fn elements<T, D: ndarray::Dimension>(array: ndarray::Array<T, D>) -> Vec<T> {
    if !array.is_standard_layout() {
        return array.into_iter().collect();
    }
    let (length, (mut data, first)) = (array.len(), array.into_raw_vec_and_offset());
    data.drain(..first.unwrap_or(0));
    data.truncate(length);
    data
}

/// A row-major array is rearranged, so that `(i, j)` stays the same element.
impl<T> From<Array2<T>> for Matrix<T> {
    fn from(array: Array2<T>) -> Self {
        let (rows, cols) = array.dim();
        Self { data: elements(array.reversed_axes()), rows, cols, ld: rows }
    }
}

impl<T> From<Matrix<T>> for Array2<T> {
    fn from(matrix: Matrix<T>) -> Self {
        let Matrix { data, rows, cols, .. } = matrix.packed();
        Self::from_shape_vec((rows, cols).f(), data).expect("the sizes agree")
    }
}

impl<'a, T> TryFrom<ArrayView2<'a, T>> for MatrixRef<'a, T> {
    type Error = Error;

    fn try_from(view: ArrayView2<'a, T>) -> Result<Self> {
        let ld = leading_dimension(view.dim(), (view.strides()[0], view.strides()[1]))?;
        // SAFETY: these are the view's own elements.
        Ok(unsafe { Self::from_raw(view.as_ptr(), view.nrows(), view.ncols(), ld) })
    }
}

impl<'a, T> TryFrom<ArrayViewMut2<'a, T>> for MatrixMut<'a, T> {
    type Error = Error;

    fn try_from(mut view: ArrayViewMut2<'a, T>) -> Result<Self> {
        let ld = MatrixRef::try_from(view.view())?.ld();
        // SAFETY: these are the view's own elements, and it is consumed.
        Ok(unsafe { Self::from_raw(view.as_mut_ptr(), view.nrows(), view.ncols(), ld) })
    }
}

fn empty<T>() -> Array2<T> {
    Array1::from_vec(Vec::new()).insert_axis(ndarray::Axis(1))
}

register_as! {
    impl<'a, T> Array1<T> => [T], |array| elements(array);
    impl<'a, T> Array2<T> => Matrix<T>, |array| Matrix::from(array);
    impl<'a, T> &'a mut Array1<T> => [T], |array| {
        if !array.is_standard_layout() {
            *array = elements(std::mem::replace(array, Vec::new().into())).into();
        }
        array.as_slice_mut().expect("it is contiguous now")
    };
    impl<'a, T> &'a mut Array2<T> => Matrix<T>, |array| {
        if MatrixRef::try_from(array.view()).is_err() {
            *array = Matrix::from(std::mem::replace(array, empty())).into();
        }
        MatrixMut::try_from(array.view_mut()).expect("it is column-major now")
    };
}
