//! `nalgebra`

use nalgebra::{DMatrix, DVector, Dyn, Scalar, VecStorage};

use super::register_as;
use crate::{Matrix, MatrixMut, MatrixRef};

impl<T: Scalar> From<DMatrix<T>> for Matrix<T> {
    fn from(matrix: DMatrix<T>) -> Self {
        let (rows, cols) = matrix.shape();
        Self { data: matrix.data.into(), rows, cols, ld: rows }
    }
}

impl<T: Scalar> From<Matrix<T>> for DMatrix<T> {
    fn from(matrix: Matrix<T>) -> Self {
        let Matrix { data, rows, cols, .. } = matrix.packed();
        Self::from_vec_storage(VecStorage::new(Dyn(rows), Dyn(cols), data))
    }
}

impl<'a, T: Scalar> From<&'a DMatrix<T>> for MatrixRef<'a, T> {
    fn from(matrix: &'a DMatrix<T>) -> Self {
        Self::from_slice(matrix.nrows(), matrix.ncols(), matrix.nrows(), matrix.as_slice()).expect("the sizes agree")
    }
}

impl<'a, T: Scalar> From<&'a mut DMatrix<T>> for MatrixMut<'a, T> {
    fn from(matrix: &'a mut DMatrix<T>) -> Self {
        let (rows, cols) = matrix.shape();
        Self::from_slice(rows, cols, rows, matrix.as_mut_slice()).expect("the sizes agree")
    }
}

register_as! {
    impl<'a, T: Scalar> DVector<T> => [T], |vector| Vec::from(vector.data);
    impl<'a, T: Scalar> DMatrix<T> => Matrix<T>, |matrix| Matrix::from(matrix);
    impl<'a, T: Scalar> &'a mut DVector<T> => [T], |vector| vector.as_mut_slice();
    impl<'a, T: Scalar> &'a mut DMatrix<T> => Matrix<T>, |matrix| MatrixMut::from(matrix);
}
