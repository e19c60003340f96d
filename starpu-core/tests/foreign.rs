//! The arrays of other crates. Each test needs the feature of that crate.

#![cfg(all(feature = "faer", feature = "nalgebra", feature = "ndarray", feature = "sprs"))]

use ndarray::{Array1, Array2, ShapeBuilder, s};
use starpu_core::{Csr, Matrix, MatrixHandle, MatrixMut, MatrixRef, Mut, Runtime, Task};

fn element(i: usize, j: usize) -> f64 {
    (10 * i + j) as f64
}

/// Checks that each element is in its place, negates it, and returns where the first is.
fn negate(rt: &Runtime, matrix: &MatrixHandle<f64>) -> *const f64 {
    assert_eq!(matrix.read().unwrap().view(), Matrix::from_fn(3, 4, element).view());
    let negate = |mut x: MatrixMut<f64>| (0..4).for_each(|j| x.col_mut(j).iter_mut().for_each(|x| *x = -*x));
    rt.submit(Task::closure(Mut(matrix), negate)).unwrap();
    matrix.read().unwrap().view().as_ptr()
}

#[test]
fn ndarray_keeps_its_meaning_in_either_order_and_its_memory_by_columns() {
    let rt = Runtime::new().unwrap();
    let wanted = Array2::from_shape_fn((3, 4), |(i, j)| -element(i, j));
    for by_columns in [true, false] {
        let make = || Array2::from_shape_fn((3, 4).set_f(by_columns), |(i, j)| element(i, j));
        let (owned, mut lent) = (make(), make());
        let (start, handle) = (owned.as_ptr(), rt.register(owned));
        assert!(negate(&rt, &handle) == start || !by_columns);
        assert_eq!(Array2::from(handle.into_inner().unwrap()), wanted);
        let start = lent.as_ptr();
        assert!(rt.scope(|s| Ok(negate(s, &s.register(&mut lent)))).unwrap() == start || !by_columns);
        assert_eq!(lent, wanted);
        assert_eq!(MatrixRef::try_from(make().view()).is_ok(), by_columns);
    }
    let mut large = Array2::from_shape_fn((5, 6).f(), |(i, j)| element(i, j) - element(1, 2));
    rt.scope(|s| Ok(negate(s, &s.register(MatrixMut::try_from(large.slice_mut(s![1..4, 2..]))?)))).unwrap();
    assert_eq!((large.slice(s![1..4, 2..]), large[(4, 5)]), (wanted.view(), 33.0));
    assert_eq!(Matrix::from(large.slice_move(s![1..4, 2..])), Matrix::from(wanted));
    let backwards = Array1::from_iter(0..6).slice_move(s![1..;-2]);
    assert_eq!(rt.register(backwards).into_inner().unwrap(), [5, 3, 1]);
    assert_eq!(
        Array2::from(Matrix::from_padded(2, 2, 3, vec![1, 2, 0, 3, 4, 0]).unwrap()),
        ndarray::array![[1, 3], [2, 4]]
    );
}

#[test]
fn faer_is_lent_in_place() {
    let (rt, mut matrix) = (Runtime::new().unwrap(), faer::Mat::from_fn(3, 4, element));
    let copy = rt.register(matrix.clone());
    negate(&rt, &copy);
    assert_eq!(matrix.as_ptr(), rt.scope(|s| Ok(negate(s, &s.register(&mut matrix)))).unwrap());
    assert_eq!((matrix[(2, 3)], faer::MatRef::from(copy.read().unwrap().view())[(2, 3)]), (-23.0, -23.0));
    assert!(MatrixRef::try_from(matrix.transpose()).unwrap_err().to_string().contains("not column-major"));
}

#[test]
fn nalgebra_keeps_its_memory() {
    let (rt, mut matrix) = (Runtime::new().unwrap(), nalgebra::DMatrix::from_fn(3, 4, element));
    let owned = matrix.clone();
    let (start, handle) = (owned.as_ptr(), rt.register(owned));
    assert_eq!(negate(&rt, &handle), start);
    assert_eq!(matrix.as_ptr(), rt.scope(|s| Ok(negate(s, &s.register(&mut matrix)))).unwrap());
    assert_eq!(nalgebra::DMatrix::from(handle.into_inner().unwrap()), matrix);
    assert_eq!(*rt.register(nalgebra::DVector::from_vec(vec![1, 2])).read().unwrap(), [1, 2]);
}

#[test]
fn sprs_is_read_by_rows_or_by_columns() {
    let wanted = Csr::new(2, 3, vec![0, 1, 3], vec![2, 0, 1], vec![5.0, 6.0, 7.0]).unwrap();
    let by_rows = sprs::CsMatI::<f64, u32>::try_from(wanted.clone()).unwrap();
    assert_eq!(Csr::try_from(by_rows.to_other_types::<usize, f64, usize>().into_csc()).unwrap(), wanted);
    let starts = (by_rows.indices().as_ptr(), by_rows.data().as_ptr());
    let back = Csr::try_from(by_rows).unwrap();
    assert_eq!((back.view().columns().as_ptr(), back.view().values().as_ptr()), starts);
}
