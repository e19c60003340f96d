//! `starpu::kernels`.

#[macro_use]
mod common;

use common::*;
use starpu::kernels::{gemm, read_matrix_market};
use starpu::prelude::*;

fn random<T: Scalar>(rows: usize, cols: usize, padding: usize) -> Matrix<T> {
    let ld = rows + padding;
    Matrix::from_padded(rows, cols, ld, seeded(ld * cols, |rng| T::from_parts(rng.f64() - 0.5, rng.f64() - 0.5)))
        .unwrap()
}

fn products_agree<T: Scalar>(tolerance: f64) {
    let ops = [Op::N, Op::T, Op::C];
    for ((m, n, k), op_a, op_b) in parallel((0..4, 0..3, 0..3))
        .map(|(shape, a, b)| ([(5, 3, 4), (1, 1, 1), (37, 50, 19), (4, 0, 2)][shape], ops[a], ops[b]))
    {
        let operand = |op, rows, cols| if op == Op::N { random::<T>(rows, cols, 2) } else { random(cols, rows, 1) };
        let (a, b, c, alpha, beta) = (
            operand(op_a, m, k),
            operand(op_b, k, n),
            random::<T>(m, n, 3),
            T::from_parts(1.5, -1.0),
            T::from_parts(-0.5, 2.0),
        );
        let at = |op, x: &Matrix<T>, i, j| {
            if op == Op::N {
                x[(i, j)]
            } else if op == Op::T {
                x[(j, i)]
            } else {
                x[(j, i)].conj()
            }
        };
        let wanted = Matrix::from_fn(m, n, |i, j| {
            alpha * (0..k).map(|l| at(op_a, &a, i, l) * at(op_b, &b, l, j)).sum::<T>() + beta * c[(i, j)]
        });
        let direct =
            (Target::Cpu, Ok(on_each!(direct gemm(val op_a, val op_b, val alpha, ref a, ref b, val beta, mut c))));
        for (target, got) in
            on_each!(gemm(val op_a, val op_b, val alpha, ref a, ref b, val beta, mut c)).into_iter().chain([direct])
        {
            let (got,) = got.unwrap();
            let error = parallel((0..m, 0..n))
                .map(|at| got[at] - wanted[at])
                .map(|off| off.real().hypot(off.imag()))
                .sum::<f64>();
            assert!(error <= tolerance * (m * n) as f64, "on {target}, {op_a:?} {op_b:?} at {m} x {n} x {k}: {error}");
        }
    }
}

#[test]
fn gemm_is_right_for_every_type_and_operation() {
    products_agree::<f32>(1e-5);
    products_agree::<f64>(1e-13);
    products_agree::<Complex<f32>>(1e-5);
    products_agree::<Complex<f64>>(1e-13);
}

#[test]
fn gemm_follows_the_edge_rules_of_blas() {
    let [ones, nans] = [1.0, f64::NAN].map(|value| Matrix::from_fn(2, 2, |_, _| value));
    assert_eq!(
        agree!(gemm(val Op::N, val Op::N, val 1.0, ref ones, ref ones, val 0.0, mut nans)).0.as_slice(),
        [2.0; 4]
    );
    assert_eq!(
        agree!(gemm(val Op::N, val Op::N, val 0.0, ref nans, ref nans, val 3.0, mut ones)).0.as_slice(),
        [3.0; 4]
    );
    let empty = Matrix::<f64>::zeros(2, 0);
    assert_eq!(
        agree!(gemm(val Op::N, val Op::T, val 1.0, ref empty, ref empty, val 3.0, mut ones)).0.as_slice(),
        [3.0; 4]
    );
    fails!(["op(A) is 2 x 2, op(B) is 2 x 0 and C is 2 x 2"] gemm(val Op::N, val Op::N, val 1.0, ref ones, ref empty, val 1.0, mut ones));
}

#[test]
fn a_large_product_is_shared_among_the_workers() {
    for (m, n) in [(301, 77), (77, 301)] {
        let (a, b) =
            (Matrix::from_fn(m, 90, |i, l| ((i + l) % 5) as f32), Matrix::from_fn(90, n, |l, j| ((l * j) % 3) as f32));
        agree!(gemm(val Op::N, val Op::N, val 1.0f32, ref a, ref b, val 0.0f32, mut Matrix::<f32>::zeros(m, n)));
    }
}

fn read<T: Scalar>(text: &str) -> starpu::Result<Vec<Vec<T>>> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    let a = read_matrix_market::<T>(&file)?;
    let (a, mut dense) = (a.view(), vec![vec![T::ZERO; a.cols()]; a.rows()]);
    (0..a.rows()).for_each(|i| a.row_range(i).for_each(|k| dense[i][a.columns()[k] as usize] = a.values()[k]));
    Ok(dense)
}

#[test]
fn matrix_market_files_are_read_in_every_form() {
    let real = |header: &str, body: &str| read::<f64>(&format!("%%MatrixMarket matrix {header}\n{body}")).unwrap();
    assert_eq!(
        real("coordinate real general", "% note\n2 3 3\n2 1 -1.5e0\n1 3 2D1\n2 1 .5\n"),
        [[0.0, 0.0, 20.0], [-1.0, 0.0, 0.0]]
    );
    assert_eq!(real("coordinate pattern symmetric", "2 2 2\n2 1\n2 2"), [[0.0, 1.0], [1.0, 1.0]]);
    assert_eq!(real("coordinate integer skew-symmetric", "2 2 1\n2 1 3\n"), [[0.0, -3.0], [3.0, 0.0]]);
    assert_eq!(real("array real symmetric", "2 2\n1\n2\n3\n"), [[1.0, 2.0], [2.0, 3.0]]);
    let saved_on_windows =
        "\u{feff}%%MatrixMarket MATRIX Coordinate Complex Hermitian\r\n\r\n 2\t2  1 \r\n2\t1\t1 2\r\n\r\n";
    let (zero, z) = (Complex::new(0.0, 0.0), Complex::new(1.0f32, 2.0));
    assert_eq!(read::<Complex<f32>>(saved_on_windows).unwrap(), [[zero, z.conj()], [z, zero]]);
}

#[test]
fn a_bad_matrix_market_file_is_an_error_with_its_line() {
    let cases = [
        ("real general\n2 2 2\n1 1 1\n", ":3: the file ends after 1 of its 2 entries"),
        ("real general\n2 2 1\n1 1\n", ":3: this line has 2 fields, and needs 3"),
        ("real general\n2 2 1\n3 1 1\n", ":3: the row is `3`, but must be from 1 to 2"),
        ("real general\n2 2 1\n1 0 1\n", ":3: the column is `0`"),
        ("real general\n2 2 1\n1 1 1,5\n", ":3: `1,5` is not a number"),
        ("real general\n2 2 1\n1 1 1\n2 2 1\n", ":4: the file goes on"),
        ("real general\n4000000000 4000000000 4000000000\n", ":2: the file ends after 0"),
        ("real general\n4000000000 1 0\n", "past the limits"),
        ("real symmetric\n2 3 0\n", ":2: a 2 x 3 matrix has no symmetry"),
        ("complex general\n", ":1: the values are complex"),
        ("real\n", ":1: a Matrix Market file starts with"),
    ];
    for (text, problem) in cases {
        let error = read::<f32>(&format!("%%MatrixMarket matrix coordinate {text}")).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
