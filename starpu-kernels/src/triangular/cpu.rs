//! The triangular kernels on the CPU. Each halves its triangle until that is small, which leaves most work to `gemm`.

use starpu_core::{Isa, MatrixMut, MatrixRef, Real, available_workers};

use super::{Side, check_pivot, check_rank_update, check_solve, check_square};
use crate::product::{Op, gemm, update};
use crate::share::{Cuts, each_part};

/// The side of a triangle that is not halved.
const SMALL: usize = 32;
/// How many systems are solved side by side.
const LANES: usize = 32;

fn half(n: usize) -> usize {
    (n / 2).next_multiple_of(SMALL)
}

pub fn potrf<T: Real>(a: MatrixMut<T>) {
    check_square((a.rows(), a.cols()));
    factor(a, 0);
}

/// `first` is the column of the whole matrix at which `a` starts.
fn factor<T: Real>(mut a: MatrixMut<T>, first: usize) {
    let n = a.rows();
    if n > SMALL {
        let (left, right) = a.split_at_col(half(n));
        let ((mut corner, mut below), (_, mut rest)) = (left.split_at_row(half(n)), right.split_at_row(half(n)));
        factor(corner.view_mut(), first);
        trsm(Side::Right, Op::T, corner.view(), below.view_mut());
        syrk(-T::ONE, below.view(), T::ONE, rest.view_mut());
        return factor(rest, first + half(n));
    }
    Isa::best(
        #[inline(always)]
        |a: &mut MatrixMut<T>| {
            let mut done = [[T::ZERO; SMALL]; SMALL];
            for j in 0..n {
                let mut column = [T::ZERO; SMALL];
                column[j..n].copy_from_slice(&a.col(j)[j..]);
                for earlier in &done[..j] {
                    subtract(&mut column, earlier, earlier[j]);
                }
                check_pivot(column[j], first + j);
                let root = column[j].sqrt();
                for (done, value) in done[j].iter_mut().zip(column) {
                    *done = value / root;
                }
                a.col_mut(j)[j..].copy_from_slice(&done[j][j..n]);
            }
        },
    )(&mut a);
}

#[inline(always)]
fn subtract<T: Real, const N: usize>(from: &mut [T; N], x: &[T; N], times: T) {
    // A closure here might not be inlined, and so not get the wide instructions.
    for i in 0..N {
        from[i] -= x[i] * times;
    }
}

/// Cuts `b` between its unknowns, or else between its systems.
fn split<T>(b: MatrixMut<T>, between_rows: bool, at: usize) -> (MatrixMut<T>, MatrixMut<T>) {
    if between_rows { b.split_at_row(at) } else { b.split_at_col(at) }
}

pub fn trsm<T: Real>(side: Side, op: Op, l: MatrixRef<T>, b: MatrixMut<T>) {
    check_solve(side, (l.rows(), l.cols()), (b.rows(), b.cols()));
    let systems = if side == Side::Left { b.cols() } else { b.rows() };
    let count = available_workers().min((systems * l.rows()).saturating_mul(l.rows()) >> 21).max(1);
    let mut rest = Some(b);
    let parts = Cuts::into(count, systems, LANES).map(|systems| {
        let (part, after) = split(rest.take().expect("put back below"), side == Side::Right, systems.len());
        rest = Some(after);
        part
    });
    each_part(parts, |b| solve(side, op, l, b));
}

fn solve<T: Real>(side: Side, op: Op, l: MatrixRef<T>, mut b: MatrixMut<T>) {
    let (n, forwards) = (l.rows(), (side == Side::Left) == (op == Op::N));
    if n > SMALL {
        let (at, (b0, b1)) = (half(n), split(b, side == Side::Left, half(n)));
        let (upper, lower, link) = ((l.sub(0..at, 0..at), b0), (l.sub(at..n, at..n), b1), l.sub(at..n, 0..at));
        let (mut first, mut second) = if forwards { (upper, lower) } else { (lower, upper) };
        solve(side, op, first.0, first.1.view_mut());
        match side {
            Side::Left => gemm(op, Op::N, -T::ONE, link, first.1.view(), T::ONE, second.1.view_mut()),
            Side::Right => gemm(Op::N, op, -T::ONE, first.1.view(), link, T::ONE, second.1.view_mut()),
        }
        return solve(side, op, second.0, second.1);
    }
    // The factors of each step, with the reciprocal of its pivot.
    let (nth, mut factors) = (|step| if forwards { step } else { n - 1 - step }, [[T::ZERO; SMALL]; SMALL]);
    for (step, factors) in factors[..n].iter_mut().enumerate() {
        (0..step).for_each(|k| factors[k] = if forwards { l[(step, k)] } else { l[(nth(k), nth(step))] });
        factors[step] = l[(nth(step), nth(step))].recip();
    }
    Isa::best(
        #[inline(always)]
        |b: &mut MatrixMut<T>| {
            let (systems, mut done) = (if side == Side::Left { b.cols() } else { b.rows() }, [[T::ZERO; LANES]; SMALL]);
            for start in (0..systems).step_by(LANES) {
                let count = LANES.min(systems - start);
                for (step, x) in done[..n].iter_mut().enumerate() {
                    match side {
                        Side::Left => (0..count).for_each(|k| x[k] = b[(nth(step), start + k)]),
                        Side::Right => x[..count].copy_from_slice(&b.col(nth(step))[start..start + count]),
                    }
                }
                for (step, factors) in factors[..n].iter().enumerate() {
                    let mut x = done[step];
                    for (earlier, &times) in done[..step].iter().zip(factors) {
                        subtract(&mut x, earlier, times);
                    }
                    for (done, x) in done[step].iter_mut().zip(x) {
                        *done = x * factors[step];
                    }
                }
                for (step, x) in done[..n].iter().enumerate() {
                    match side {
                        Side::Left => (0..count).for_each(|k| b[(nth(step), start + k)] = x[k]),
                        Side::Right => b.col_mut(nth(step))[start..start + count].copy_from_slice(&x[..count]),
                    }
                }
            }
        },
    )(&mut b);
}

pub fn syrk<T: Real>(alpha: T, a: MatrixRef<T>, beta: T, mut c: MatrixMut<T>) {
    check_rank_update((a.rows(), a.cols()), (c.rows(), c.cols()));
    let (n, k) = (a.rows(), a.cols());
    if n > SMALL {
        let (top, bottom) = (a.sub(0..half(n), 0..k), a.sub(half(n)..n, 0..k));
        syrk(alpha, top, beta, c.sub(0..half(n), 0..half(n)));
        gemm(Op::N, Op::T, alpha, bottom, top, beta, c.sub(half(n)..n, 0..half(n)));
        return syrk(alpha, bottom, beta, c.sub(half(n)..n, half(n)..n));
    }
    let mut whole = [T::ZERO; SMALL * SMALL];
    gemm(Op::N, Op::T, alpha, a, a, T::ZERO, MatrixMut::from_slice(n, n, SMALL, &mut whole).expect("it is small"));
    for (j, sums) in whole.chunks(SMALL).take(n).enumerate() {
        c.col_mut(j)[j..].iter_mut().zip(&sums[j..]).for_each(|(c, &sum)| update(T::ONE, sum, beta, c));
    }
}
