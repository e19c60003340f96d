//! The sparse product.

use starpu::kernels::spmv;
use starpu::prelude::*;

use crate::common::*;
use crate::{assert_close, numbers};

fn by_rows<T: Scalar>(rows: usize, cols: usize, row: impl FnMut(usize) -> Vec<usize>) -> Csr<T> {
    let rows: Vec<_> = (0..rows).map(row).collect();
    let ends = rows.iter().scan(0, |end, row| (*end += row.len() as u32, Some(*end)).1);
    let columns: Vec<_> = rows.iter().flatten().map(|&column| column as u32).collect();
    let values = numbers(columns.len());
    Csr::new(rows.len(), cols, [0].into_iter().chain(ends).collect(), columns, values).unwrap()
}

fn product<T: Scalar>(a: CsrRef<T>, x: &[T]) -> Vec<T> {
    let row = |i| a.row_range(i).fold(T::ZERO, |sum, k| sum + a.values()[k] * x[a.columns()[k] as usize]);
    (0..a.rows()).map(row).collect()
}

fn products_agree<T: Scalar>() {
    let mut rng = fastrand::Rng::with_seed(1);
    let lengths: [&dyn Fn(usize) -> usize; 3] =
        [&|_| 0, &|i| i % 4, &|i| [2500, 0, 70, 2040, 1][if i % 150 < 5 { i % 5 } else { 4 }]];
    for (case, length) in lengths.into_iter().enumerate() {
        let a = by_rows::<T>([0, 2500, 155][case], 50, |i| (0..length(i)).map(|_| rng.usize(..50)).collect());
        let (x, column) = (numbers::<T>(50), |y: Vec<T>| Matrix::from_vec(y.len(), 1, y).unwrap());
        for (target, y) in on_each!(spmv(ref a, ref x, mut vec![T::ONE; a.rows()])) {
            assert_close(&column(y.unwrap().0), &column(product(a.view(), &x)), (target, case));
        }
    }
}

#[test]
fn short_long_and_empty_rows_are_right_for_every_type() {
    for_each_type!(products_agree);
    let a = by_rows::<f32>(2, 3, |_| vec![0]);
    fails!(["A is 2 x 3, x has 2 elements and y has 2"] spmv(ref a, ref vec![0.0f32; 2], mut vec![0.0f32; 2]));
}

#[codelet(target = "cpu")]
fn through_a_codelet(a: CsrRef<f64>, x: &[f64], y: &mut [f64]) {
    spmv(a, x, y);
}

#[test]
fn a_prepared_matrix_gives_the_same_bits_and_is_dropped_when_it_is_written() {
    const COLS: usize = 200_000;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut scattered =
        |order: [usize; 4]| by_rows(5000, COLS, |_| order.map(|k| k * COLS / 4 + rng.usize(..COLS / 4)).into());
    let band = |i: usize| {
        if i % 150 == 7 {
            vec![3]
        } else if i > 9000 {
            vec![]
        } else {
            vec![i + 1, i, i + 900]
        }
    };
    for a in [by_rows::<f64>(9500, COLS, band), scattered([0, 1, 2, 3]), scattered([3, 0, 2, 1])] {
        let (a, x, y) = (RT.register(a), RT.register(numbers::<f64>(COLS)), RT.temporary(9500));
        for change in 0..3 {
            match change {
                1 => a.slice(100..).write().unwrap().values_mut().fill(0.3),
                2 => a.discard(),
                _ => {}
            }
            for part in [a.clone(), a.slice(1..)].iter().cycle().take(12) {
                let y = y.slice(..part.rows());
                y.write().unwrap().fill(f64::NAN);
                RT.submit(through_a_codelet::task(part, &x, &y)).unwrap();
                assert!(*y.read().unwrap() == product(part.read().unwrap().view(), &x.read().unwrap()));
            }
        }
    }
}

#[test]
fn a_memo_lasts_until_the_values_are_written() {
    let a = RT.register(by_rows::<f32>(4, 1, |_| vec![0]));
    let count = |a: &CsrHandle<f32>| {
        let memo = a.read().unwrap().view().memo::<std::sync::atomic::AtomicU32>().unwrap();
        memo.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    };
    assert_eq!([count(&a), count(&a.slice(..)), count(&a.slice(1..))], [0, 1, 0]);
    drop(a.write());
    assert_eq!(count(&a), 0);
    assert!(a.into_inner().unwrap().view().memo::<u32>().is_none());
}
