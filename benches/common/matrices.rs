//! The sparse matrices of `peers/spmv.c`.

use starpu::Csr;

use crate::common::uniform;

fn by_rows(rows: usize, mut row: impl FnMut(usize, &mut dyn FnMut(usize, f64))) -> Csr<f32> {
    let (mut row_ptr, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for i in 0..rows {
        row(i, &mut |column, value| {
            columns.push(column as u32);
            values.push(value as f32);
        });
        row_ptr.push(columns.len() as u32);
    }
    Csr::new(rows, rows, row_ptr, columns, values).unwrap()
}

/// Calls `visit` with the name of each matrix, the matrix, and a vector to multiply it by.
pub fn each(mut visit: impl FnMut(&str, Csr<f32>, Vec<f32>)) {
    let (mut state, n, side) = (1, 1 << 22, 1500);
    let mut offer = |name, a: Csr<f32>, state: &mut u64| {
        let x = (0..a.cols()).map(|_| uniform(state) as f32).collect();
        visit(name, a, x);
    };
    let tridiagonal =
        by_rows(n, |i, add| (i.saturating_sub(1)..n.min(i + 2)).for_each(|j| add(j, if i == j { 5.0 } else { 1.0 })));
    offer("spmv_tridiagonal", tridiagonal, &mut state);
    let power_law = by_rows(n / 2, |_, add| {
        let length = (3.4 * (1.0 - uniform(&mut state)).powf(-1.0 / 1.5)).min(1e5) as usize;
        for (low, high) in (0..length).map(|j| (j * (n / 2) / length, (j + 1) * (n / 2) / length)) {
            add((low as f64 + uniform(&mut state) * (high - low) as f64) as usize, uniform(&mut state));
        }
    });
    offer("spmv_powerlaw", power_law, &mut state);
    let grid = by_rows(side * side, |i, add| {
        let beside = [i.wrapping_sub(1), i, i + 1].into_iter().filter(|j| j / side == i / side);
        let near = [i.wrapping_sub(side)].into_iter().chain(beside).chain([i + side]);
        near.filter(|&j| j < side * side).for_each(|j| add(j, uniform(&mut state)));
    });
    offer("spmv_grid", grid, &mut state);
}
