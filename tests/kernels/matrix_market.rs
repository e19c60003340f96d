//! Reading sparse matrices.

use starpu::kernels::read_matrix_market;
use starpu::prelude::*;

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
