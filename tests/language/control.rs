//! Statements, and the serial code round parallel loops.

use starpu::prelude::*;

use crate::common::*;

#[allow(clippy::needless_late_init)]
#[codelet(target = "cpu,cuda,opencl,fpga")]
fn branches(x: &[i32], y: &mut [i32]) {
    const LIMIT: i32 = 3 * TEN;
    const TEN: i32 = 10;
    fn collatz(mut n: i32) -> i32 {
        let mut steps = 0;
        loop {
            if n <= 1 {
                return steps;
            }
            (n, steps) = (if n % 2 == 0 { n / 2 } else { 3 * n + 1 }, steps + 1);
        }
    }
    for i in parallel(0..x.len()) {
        let v = x[i];
        let class = match v {
            i32::MIN..0 => -1,
            0 | 1 => continue,
            TEN => 100,
            n @ 2..=LIMIT if n % 3 == 0 => n,
            _ if matches!(v % 7, 1 | 2) => 7,
            other => collatz(other),
        };
        let found = 'search: {
            'rows: for a in (1..6).rev() {
                for b in (a..=9).step_by(2) {
                    if a * b == v {
                        break 'search (a, b);
                    } else if b > 6 {
                        continue 'rows;
                    }
                }
            }
            (0, 0)
        };
        let (mut low, _, high) = (found.0, 1.5, found.1);
        let late;
        let root = loop {
            low += 1;
            if low * low > v {
                break low - 1;
            }
        };
        if let_through(v) {
            late = 1
        } else {
            late = 2
        }
        let pair = match (v % 2 == 0, v > 20) {
            (true, true) => 1,
            (true, _) => 2,
            (_, big) => 3 + big as i32,
        };
        y[i] = class + 1000 * (high + 10 * (root + 10 * (late + 10 * pair)));
    }
    fn let_through(v: i32) -> bool {
        v & 4 == 0 || v > 40
    }
}

#[test]
fn every_kind_of_branch_and_loop_agrees() {
    let (y,) = agree!(branches(ref (-5..60).collect::<Vec<i32>>(), mut vec![-7; 65]));
    assert_eq!((y[5], y[15] % 1000, y[32] % 1000), (-7, 100, 27));
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn relax<'a>(tolerance: f64, mut from: &'a mut [f64], mut to: &'a mut [f64], sweeps: &mut u32) {
    let n = from.len();
    loop {
        let mut change: f64 = 0.0;
        (to[0], to[n - 1]) = (from[0], from[n - 1]);
        for i in parallel(1..n - 1) {
            to[i] = 0.5 * (from[i - 1] + from[i + 1]);
            change = change.max((to[i] - from[i]).abs());
        }
        std::mem::swap(&mut from, &mut to);
        *sweeps += 1;
        if change < tolerance {
            break;
        }
    }
}

#[test]
fn a_time_loop_swaps_its_buffers_and_stops_on_a_reduction() {
    let (_, _, sweeps) = agree!(relax(val 0.05, mut doubles(12), mut vec![0.0; 12], mut One(0u32)));
    assert!(sweeps.0 > 3 && relax::codelet().fallbacks() == 0);
}

#[codelet]
fn alternate(steps: u32, a: &mut [u32], b: &mut [u32]) {
    for step in 0..steps {
        let (from, to) = if step % 2 == 0 { (&*a, &mut *b) } else { (&*b, &mut *a) };
        for i in parallel(0..to.len()) {
            to[i] = from[(i + 1) % from.len()] + step;
        }
    }
}

#[test]
fn buffers_can_be_chosen_at_run_time() {
    agree!(alternate(val 5u32, mut (0..9).collect::<Vec<u32>>(), mut vec![0u32; 9]));
}

#[codelet]
fn factor(mut a: MatrixMut<f64>, pivots: &mut [u32]) {
    let n = a.rows();
    for k in 0..n {
        let mut best = k;
        for i in k + 1..n {
            if a[(i, k)].abs() > a[(best, k)].abs() {
                best = i;
            }
        }
        pivots[k] = best as u32;
        if a[(best, k)] == 0.0 {
            return;
        }
        for j in parallel(0..n) {
            (a[(k, j)], a[(best, j)]) = (a[(best, j)], a[(k, j)]);
        }
        for i in parallel(k + 1..n) {
            a[(i, k)] /= a[(k, k)];
        }
        for (i, j) in parallel((k + 1..n, k + 1..n)) {
            a[(i, j)] -= a[(i, k)] * a[(k, j)];
        }
    }
}

#[test]
fn lu_with_pivoting_mixes_serial_and_parallel_code() {
    assert!(
        factor::codelet()
            .report()
            .lines()
            .filter(|line| line.contains("write to `a`"))
            .all(|line| line.ends_with("disjoint"))
    );
    agree!(factor(mut matrix(7, 7), mut vec![0u32; 7]));
    assert_eq!(agree!(factor(mut Matrix::<f64>::zeros(3, 3), mut vec![9u32; 3])).1, [0, 9, 9]);
}

#[codelet]
fn scale(by: f64, x: &mut [f64]) {
    for i in parallel(0..x.len()) {
        x[i] *= by;
    }
}

#[codelet]
fn add_up(x: &[f64], total: &mut f64) {
    for v in x {
        *total += v;
    }
}

#[codelet]
fn normalize_columns(mut a: MatrixMut<f64>, totals: &mut [f64]) {
    const WEIGHTS: [f64; 2] = [0.25, 0.5];
    for j in 0..a.cols() {
        add_up(a.col(j), &mut totals[j]);
        add_up(&WEIGHTS, &mut totals[j]);
        scale(1.0 / totals[j], &mut a.col_mut(j)[1..]);
    }
}

#[test]
fn a_codelet_calls_others_on_parts_of_its_data() {
    agree!(normalize_columns(mut matrix(5, 3), mut vec![0.0; 3]));
    fails!(["`normalize_columns`", "index 2"] normalize_columns(mut matrix(5, 3), mut vec![0.0; 2]));
}

#[codelet]
fn local_arrays(weights: [f64; 20], small: [i32; 2], x: &[f64], y: &mut [f64]) {
    let mut prefix = weights;
    for k in 1..prefix.len() {
        prefix[k] += prefix[k - 1];
    }
    for i in parallel(0..y.len()) {
        let mut grid = [[0.0; 3]; 7];
        let before = grid;
        grid[i % 7][i % 3] = x[i];
        let mut pairs = [(0u8, 1.0); 2];
        pairs[i % 2] = (i as u8, prefix[i % 20]);
        let [first, second] = small;
        y[i] = grid[3][0]
            + before[i % 7][i % 3]
            + pairs[1].1 * f64::from(pairs[0].0)
            + weights[i % 20]
            + (first - second) as f64;
    }
}

#[test]
fn arrays_are_values() {
    let weights: [f64; 20] = doubles(20).try_into().unwrap();
    agree!(local_arrays(val weights, val [5, 2], ref doubles(50), mut vec![0.0; 50]));
}
