//! SGEMM through the crate that the first argument names, on the shapes that follow.

#[path = "../../../../common/mod.rs"]
mod common;

use faer::{Accum, MatMut, MatRef, Par};

fn main() {
    let arguments = common::arguments();
    for shape in &arguments[1..] {
        let fields: Vec<_> = shape.split(',').collect();
        let [m, n, k] = [0, 1, 2].map(|at| fields[at].parse::<usize>().unwrap());
        let filled = |length| (0..length).map(|at| (at % 1021) as f32 / 1021.0 - 0.5).collect::<Vec<_>>();
        let (a, b, mut c) = (filled(m * k), filled(k * n), filled(m * n));
        let operand = |data, op, rows, cols| match op {
            "n" => MatRef::from_column_major_slice(data, rows, cols),
            _ => MatRef::from_row_major_slice(data, rows, cols),
        };
        let (a, b) = (operand(&a, fields[3], m, k), operand(&b, fields[4], k, n));
        let mut product = || match &*arguments[0] {
            "faer" => {
                let c = MatMut::from_column_major_slice_mut(&mut c, m, n);
                faer::linalg::matmul::matmul(c, Accum::Add, a, b, 1.0, Par::rayon(0));
            }
            // SAFETY: the pointers and strides are those of matrices of these shapes.
            _ => unsafe {
                gemm::gemm(
                    m, n, k, c.as_mut_ptr(), m as isize, 1, true, a.as_ptr(), a.col_stride(), a.row_stride(), b.as_ptr(),
                    b.col_stride(), b.row_stride(), 1.0, 1.0, false, false, false, gemm::Parallelism::Rayon(0),
                );
            },
        };
        let rate = common::product_rate(2.0 * (m * n * k) as f64, |calls| (0..calls).for_each(|_| product()));
        println!("{} {shape} {rate} GFLOP/s", arguments[0]);
    }
}
