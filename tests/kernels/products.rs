//! Dense products.

use starpu::kernels::{Batch, Format, from_tiles, gemm, gemm_batch, gemv, to_tiles};
use starpu::prelude::*;

use crate::common::*;
use crate::{OPS, assert_close, product, random};

fn operands<T: Scalar>((op_a, op_b): (Op, Op), (m, n, k): (usize, usize, usize)) -> ([Matrix<T>; 3], [T; 2]) {
    let operand = |op, rows, cols| if op == Op::N { random(rows, cols, 2) } else { random(cols, rows, 1) };
    ([operand(op_a, m, k), operand(op_b, k, n), random(m, n, 3)], [T::from_parts(1.5, -1.0), T::from_parts(-0.5, 2.0)])
}

fn products_agree<T: Scalar>() {
    for (shape, a, b) in parallel((0..4, 0..3, 0..3)) {
        let (op_a, op_b) = (OPS[a], OPS[b]);
        let ([a, b, c], [alpha, beta]) =
            operands::<T>((op_a, op_b), [(5, 3, 4), (1, 1, 1), (67, 18, 19), (4, 0, 2)][shape]);
        let wanted = product((op_a, op_b), alpha, &a, &b, beta, &c);
        for (target, got) in on_each!(gemm(val op_a, val op_b, val alpha, ref a, ref b, val beta, mut c)) {
            assert_close(&got.unwrap().0, &wanted, (target, op_a, op_b));
        }
    }
}

#[test]
fn gemm_is_right_for_every_type_and_operation() {
    for_each_type!(products_agree);
}

fn blocks_agree<T: Scalar>() {
    let mut rng = fastrand::Rng::with_seed(1);
    // Past one block in each direction, with each method, and then every height and width of a tile.
    let large =
        [(700, 9, 140), (1100, 17, 30), (150, 140, 300), (3, 2100, 20), (2, 5, 17_000), (33, 131, 1500), (400, 129, 9)];
    let small = parallel(((1..=70).step_by(3), 1..=9)).map(|(m, n)| (m, n, 1 + m * n % 21));
    for (round, shape) in large.into_iter().cycle().take(2 * large.len()).chain(small).enumerate() {
        let (op_a, op_b) = (OPS[if round % 2 == 0 { 0 } else { rng.usize(1..3) }], OPS[rng.usize(..3)]);
        let ([a, b, c], [alpha, beta]) = operands::<T>((op_a, op_b), shape);
        let beta = [beta, T::ZERO, T::ONE][round % 3];
        let (got,) = on_each!(direct gemm(val op_a, val op_b, val alpha, ref a, ref b, val beta, mut c));
        assert_close(&got, &product((op_a, op_b), alpha, &a, &b, beta, &c), (shape, op_a, op_b));
        let [a, b, c] = [a, b, c].map(|matrix| RT.register(matrix));
        RT.submit(gemm::task(op_a, op_b, alpha, &a, &b, beta, &c).on(Target::Cpu)).unwrap();
        assert!(c.into_inner().unwrap() == got, "the workers changed the bits at {shape:?}");
    }
}

#[test]
fn gemm_on_the_cpu_is_right_across_its_blocks_and_tiles() {
    if targets().any(|target| target == Target::Cpu) {
        for_each_type!(blocks_agree);
    }
}

#[test]
fn every_variant_of_the_compiled_product_is_right_and_one_is_stored() {
    for target in devices().filter(|target| *target != Target::Fpga) {
        let home = tempfile::tempdir().unwrap();
        let rt = Runtime::builder().cublas(false).home(home.path()).devices(target, 1).build().unwrap();
        for ops in [(Op::N, Op::N), (Op::T, Op::T)] {
            let ([a, b, c], [alpha, beta]) = operands::<f32>(ops, (130, 17, 19));
            let (wanted, a, b) = (product(ops, alpha, &a, &b, beta, &c), rt.register(a), rt.register(b));
            for round in 0..13 {
                let c = rt.register(c.clone());
                rt.submit(gemm::task(ops.0, ops.1, alpha, &a, &b, beta, &c).on(target)).unwrap();
                assert_close(&c.into_inner().unwrap(), &wanted, (target, ops, round));
            }
        }
        assert_eq!(home.path().join(".starpu/tuning").read_dir().unwrap().count(), 2);
    }
}

fn vector_products_agree<T: Scalar>() {
    for op in OPS {
        let ([a, x, y], [alpha, beta]) = operands::<T>((op, Op::N), (7, 1, 70));
        let (wanted, [x, y]) =
            (product((op, Op::N), alpha, &a, &x, beta, &y), [x, y].map(|x| x.view().col(0).to_vec()));
        for (target, got) in on_each!(gemv(val op, val alpha, ref a, ref x, val beta, mut y)) {
            assert_close(&Matrix::from_vec(7, 1, got.unwrap().0).unwrap(), &wanted, (target, op));
        }
    }
}

#[test]
fn gemv_is_right_for_every_type_and_operation() {
    for_each_type!(vector_products_agree);
    let (a, x) = (random::<f32>(2, 3, 0), vec![0.0f32; 2]);
    fails!(["op(A) is 2 x 3, op(B) is 2 x 1"] gemv(val Op::N, val 1.0f32, ref a, ref x, val 1.0f32, mut x));
}

fn batches_agree<T: Scalar>() {
    for (target, (case, a, b)) in targets()
        .filter(|target| *target != Target::Fpga)
        .flat_map(|target| parallel((0..4, 0..3, 0..3)).map(move |case| (target, case)))
    {
        let ((m, n, k), format) = [
            ((14, 9, 4), Format::Tile),
            ((13, 8, 7), Format::Tile),
            ((5, 6, 0), Format::Tile),
            ((9, 5, 4), Format::Lapack),
        ][case];
        let batch = Batch { op_a: OPS[a], op_b: OPS[b], m, n, k, tile: 4, format };
        let ([a, b, c], [alpha, beta]) = operands::<T>((batch.op_a, batch.op_b), (m, n, k));
        let wanted = product((batch.op_a, batch.op_b), alpha, &a, &b, beta, &c);
        let (plain, submit) =
            ([a, b, c].map(|x| RT.register(x)), |task: Task<'_>| _ = RT.submit(task.on(target)).unwrap());
        if format == Format::Tile {
            let tiles = batch.tilings().map(|tiling| RT.register(random(tiling.storage().0, tiling.storage().1, 1)));
            (0..3).for_each(|x| submit(to_tiles::task(4, &plain[x], &tiles[x])));
            submit(gemm_batch::task(batch, alpha, &tiles[0], &tiles[1], beta, &tiles[2]));
            submit(from_tiles::task(4, &tiles[2], &plain[2]));
            assert!(
                batch.tilings()[2].tile(&tiles[2], 1, 1).read().unwrap()[(0, 1)] == plain[2].read().unwrap()[(4, 5)]
            );
        } else {
            submit(gemm_batch::task(batch, alpha, &plain[0], &plain[1], beta, &plain[2]));
        }
        let [_, _, c] = plain;
        assert_close(&c.into_inner().unwrap(), &wanted, (target, batch));
    }
}

#[test]
fn a_batch_is_right_for_every_type_operation_and_format() {
    for_each_type!(batches_agree);
    let (batch, x) =
        (Batch { op_a: Op::N, op_b: Op::N, m: 5, n: 4, k: 4, tile: 4, format: Format::Tile }, random::<f32>(4, 4, 0));
    fails!(["a 5 x 4 matrix are stored as (4, 8), not (4, 4)"] gemm_batch(val batch, val 1.0f32, ref x, ref x, val 1.0f32, mut x));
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
