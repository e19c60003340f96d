//! Loops whose iterations run in vector lanes on the CPU: whole blocks, tails, masks and failures.

use starpu::prelude::*;

use crate::common::*;

/// Round each size of a block, and large enough to be shared.
const LENGTHS: [usize; 9] = [0, 1, 7, 31, 63, 64, 65, 200, 20_011];

#[track_caller]
fn assert_in_lanes(codelet: &starpu::Codelet) {
    assert_reports(codelet, "loop on the CPU: vector");
    assert!(codelet.source(Target::Cpu).unwrap().contains("sweep::<"));
}

#[codelet(vectorize = true)]
fn diverge(limits: &[u32], steps: &mut [u32], longest: &mut u32) {
    for i in parallel(0..steps.len()) {
        let (mut value, mut count) = (i as u32 % 97 + 1, 0);
        'search: for round in 0..4 {
            while value != 1 {
                if count >= limits[round] {
                    continue 'search;
                } else if value == 53 + round as u32 {
                    break 'search;
                }
                value = if value & 1 == 0 { value / 2 } else { 3 * value + 1 };
                count += 1;
            }
            for k in value..i as u32 % 5 {
                count += k;
            }
        }
        if count % 3 == 0 {
            continue;
        }
        steps[i] = count;
        *longest = count.max(*longest);
    }
}

#[test]
fn lanes_leave_loops_and_blocks_at_different_times() {
    assert_in_lanes(diverge::codelet());
    for n in LENGTHS {
        agree!(diverge(ref vec![3, 20, 21, 60], mut vec![7; n], mut One(0)));
    }
}

/// A variable is printed with its number, so any other name of that form could hide one.
#[test]
fn only_variables_have_numbered_names() {
    let (source, mut stems) = (diverge::codelet().source(Target::Cpu).unwrap(), std::collections::HashMap::new());
    let names = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for (stem, number) in names.filter_map(|name| name.rsplit_once('_')).filter(|name| name.1.parse::<u32>().is_ok()) {
        assert_eq!(*stems.entry(number).or_insert(stem), stem, "both end in {number}");
    }
    assert!(stems.values().any(|stem| *stem == "count"));
}

#[codelet]
fn guarded(at: usize, divisor: i32, table: &[i32], x: &[i32], y: &mut [i32]) {
    for i in parallel(0..y.len()) {
        let mut value = (0..8).fold(x[i], |value, _| value.wrapping_mul(5) ^ value >> 3);
        if x[i] != 0 {
            value += 1000 / x[i];
        }
        if (x[i] as usize) < table.len() {
            value += table[x[i] as usize];
        }
        if x[i] > 1000 {
            value += table[at] / divisor;
        }
        y[i] = value;
    }
}

#[test]
fn a_masked_lane_neither_reads_nor_divides() {
    assert_in_lanes(guarded::codelet());
    for n in LENGTHS {
        let x = seeded(n, |rng| rng.i32(-4..8));
        agree!(guarded(val 1 << 40, val 0, ref vec![5, 6, 7], ref x, mut vec![0; n]));
    }
}

#[test]
fn one_failing_lane_fails_the_task_with_its_own_values() {
    for (n, failing) in [(64, 0), (64, 63), (70, 69), (20_011, 12_345)] {
        let x: Vec<_> = (0..n).map(|i| if i == failing { 2000 } else { 1 }).collect();
        fails!(["index 3 is out of bounds"] guarded(val 3, val 1, ref vec![5, 6, 7], ref x, mut vec![0; n]));
        fails!(["division by zero in 7 / 0"] guarded(val 2, val 0, ref vec![5, 6, 7], ref x, mut vec![0; n]));
    }
}

#[codelet]
fn with_arrays(x: MatrixRef<f64>, mut y: MatrixMut<f64>) {
    for (i, j) in parallel((0..y.rows(), 0..y.cols())) {
        let mut powers = [[1.0; 3]; 8];
        for k in 1..8 {
            powers[k][k % 3] = powers[k - 1][(k - 1) % 3] * x[(i, j)] * x[(i, j)] + 0.5;
        }
        y[(i, j)] = powers[(x[(i, j)] * 4.0) as usize][1];
    }
}

#[test]
fn each_lane_has_its_own_arrays() {
    assert_in_lanes(with_arrays::codelet());
    for (rows, cols) in [(3, 50), (70, 3), (130, 90)] {
        agree!(with_arrays(ref matrix(rows, cols), mut Matrix::zeros(rows, cols)));
    }
}

#[codelet(target = "cpu")]
fn transcend<T: Real>(x: &[T], y: &mut [[T; 6]]) {
    for i in parallel(0..y.len()) {
        y[i] = [x[i].exp(), x[i].ln(), x[i].sin(), x[i].cos(), x[i].tanh(), x[i].powf(T::from_f64(3.0))];
    }
}

fn hard_arguments_are_handed_to_std<T: Real>() {
    let hard = [0.0, -0.0, -2.0, 1e5, -3e7, 1e30, 1e-40, 1e300, f64::INFINITY, f64::NAN];
    let x: Vec<_> = doubles(200).into_iter().chain(hard).chain(doubles(9)).map(T::from_f64).collect();
    let y = vec![[T::ZERO; 6]; x.len()];
    let (wanted,) = on_each!(direct transcend::<T>(ref x, mut y));
    for (_, got) in on_each!(transcend::<T>(ref x, mut y)) {
        for (&got, &wanted) in got.unwrap().0.as_flattened().iter().zip(wanted.as_flattened()) {
            let is_close = (got - wanted).abs() <= T::from_f64(8.0) * T::EPSILON * wanted.abs();
            assert!(got == wanted || is_close || got.is_nan() && wanted.is_nan(), "{got} is not {wanted}");
        }
    }
}

#[test]
fn vector_functions_cover_the_whole_range() {
    assert_in_lanes(transcend::codelet::<f32>());
    hard_arguments_are_handed_to_std::<f32>();
    hard_arguments_are_handed_to_std::<f64>();
}

#[codelet]
fn tally(keys: &[u32], counts: &mut [u32], mut peaks: MatrixMut<i64>) {
    for i in parallel(0..keys.len()) {
        let key = keys[i] as usize;
        counts[key % counts.len()] += 1;
        let at = (key % peaks.rows(), key % peaks.cols());
        peaks[at] = peaks[at].max(i as i64 - 50);
    }
}

#[test]
fn scattered_accumulations_are_right_in_place_in_copies_and_by_atomics() {
    for (n, bins) in [(40, 16), (30_000, 2000), (30_000, 50_000), (30_000, 16)] {
        let (keys, peaks) = (seeded(n, |rng| rng.u32(..)), Matrix::from_padded(5, 7, 6, vec![-20; 42]).unwrap());
        agree!(tally(ref keys, mut vec![3; bins], mut peaks));
    }
}

#[codelet(vectorize = true)]
fn shapes(start: u8, stride: usize, x: &[f32], points: &[[f64; 3]], y: &mut [[f32; 2]], ends: &mut [u16]) {
    for i in parallel(0..y.len()) {
        let wrapped = x[start.wrapping_add(i as u8) as usize] + x[(i + x.len() - 1) % x.len()];
        y[i][1] = wrapped + x[i * stride] - x[x.len() - 1 - i] + (points[i][0] * points[i][2]) as f32;
        if x[i] < 0.0 {
            ends[y.len() - 1 - i] = i as u16;
        }
    }
}

#[test]
fn indices_may_stride_run_backwards_and_wrap_inside_a_block() {
    for (n, start, stride) in LENGTHS.into_iter().flat_map(|n| [(n, 0, 0), (n, 250, 7)]) {
        let (x, points) = (floats(7 * n + 256), seeded(n, |rng| [rng.f64(), f64::NAN, rng.f64()]));
        agree!(shapes(val start, val stride, ref x, ref points, mut vec![[9.0; 2]; n], mut vec![9; n]));
    }
}

#[codelet(vectorize = true)]
fn interpolate(at: &[u32], table: &[f32], points: &[[i32; 3]], y: &mut [f32], z: &mut [i32]) {
    for i in parallel(0..y.len()) {
        let k = at[i] as usize;
        if k < table.len() {
            y[i] = table[k + 1] - 0.5 * table[k];
            let [a, b, c] = points[k / 2];
            z[i] = a - 2 * b + 3 * c;
        }
    }
}

#[test]
fn neighbours_come_in_one_gather_that_keeps_each_check() {
    assert_eq!(interpolate::codelet().source(Target::Cpu).unwrap().matches("gather_pairs(").count(), 2);
    let (table, points) = (floats(50), seeded(25, |rng| [(); 3].map(|()| rng.i32(-99..99))));
    for n in LENGTHS {
        let mut at = seeded(n, |rng| if rng.bool() { rng.u32(..49) } else { u32::MAX });
        agree!(interpolate(ref at, ref table, ref points, mut vec![9.0; n], mut vec![9; n]));
        at.push(49);
        for (_, result) in on_each!(interpolate(ref at, ref table, ref points, mut floats(n + 1), mut vec![9; n + 1])) {
            assert!(result.unwrap_err().to_string().contains("index 50 "));
        }
    }
}

#[codelet(vectorize = true)]
fn bins(keys: &[u32], small: &mut [u32], large: &mut [i64]) {
    for i in parallel(0..keys.len()) {
        small[(keys[i] & 15) as usize] += 1;
        large[keys[i] as usize] -= i as i64;
    }
}

#[test]
fn bins_are_counted_in_banks_in_copies_and_beyond_them() {
    for n in LENGTHS {
        let keys = seeded(n, |rng| if rng.bool() { 3 } else { rng.u32(..30_000) });
        agree!(bins(ref keys, mut vec![5; 16], mut vec![5; 30_000]));
    }
}

#[codelet(target = "cpu")]
fn transposed<T: Real>(skip: usize, a: MatrixRef<T>, mut y: MatrixMut<T>, count: &mut u32) {
    for (i, j) in parallel((skip..y.rows(), skip..y.cols())) {
        y[(i, j)] = a[(j, i)];
        *count += 1;
    }
}

#[codelet(target = "cpu", vectorize = true)]
fn planes(width: usize, height: usize, x: &[[u32; 1]], y: &mut [u32], z: &mut [u32], back: &mut [u32]) {
    for (i, j, k) in parallel((0..width, 0..height, 0..2)) {
        let at = (k * height + j) * width + i;
        y[at] = x[(k * width + width - 1 - i) * height + j][0];
        z[at] = at as u32;
        back[(k * width + i) * height + j] = at as u32;
    }
}

#[test]
fn what_is_read_against_the_grain_is_transposed_in_tiles() {
    for codelet in [transposed::codelet::<f64>(), planes::codelet()] {
        assert!(codelet.source(Target::Cpu).unwrap().contains("turn(("), "{}", codelet.report());
    }
    for (rows, cols, skip) in [(0, 5, 0), (40, 1, 0), (37, 3, 0), (70, 14, 1), (530, 21, 3), (600, 515, 0)] {
        let (n, count) = (rows * cols, One(0));
        let (a, y) = (Matrix::from_fn(cols, rows, |j, i| (i * cols + j) as f32), Matrix::zeros(rows, cols));
        agree!(transposed::<f32>(val skip, ref a, mut y, mut count));
        let (a, y) = (Matrix::from_fn(cols, rows, |j, i| (i * cols + j) as f64), Matrix::zeros(rows, cols));
        agree!(transposed::<f64>(val skip, ref a, mut y, mut count));
        let x = seeded(2 * n, |rng| [rng.u32(..)]);
        agree!(planes(val rows, val cols, ref x, mut vec![0; 2 * n], mut vec![0; 2 * n], mut vec![0; 2 * n]));
    }
}

#[codelet(target = "cpu", vectorize = true)]
fn flags(x: &[f32], seen: &[bool], marks: &mut [bool], all: &mut bool) {
    for i in parallel(0..x.len()) {
        let pair = [x[i] < 0.0, seen[i]];
        marks[i] = if pair[i % 2] { pair[0] == pair[1] } else { pair[0] <= pair[1] };
        *all &= marks[i] | (i != 70);
    }
}

#[test]
fn truth_values_are_loaded_stored_compared_and_reduced() {
    for n in LENGTHS {
        agree!(flags(ref floats(n), ref seeded(n, |rng| rng.bool()), mut vec![true; n], mut One(true)));
    }
}

#[codelet]
fn channels(x: &[f32], mut y: MatrixMut<f32>, mut z: MatrixMut<f32>) {
    for (channel, i) in parallel((0..3, 0..y.cols())) {
        y[(channel, i)] = x[3 * i + channel].sqrt() + channel as f32;
    }
    for (channel, i) in parallel((0..z.rows(), 0..z.cols())) {
        z[(channel, i)] = x[3 * i + channel].sqrt() + channel as f32;
    }
}

#[test]
fn a_short_inner_axis_leaves_no_iteration_out() {
    for n in LENGTHS {
        let (y, z) = agree!(channels(ref floats(3 * n), mut Matrix::zeros(3, n), mut Matrix::zeros(3, n)));
        assert_same_bits(Target::Cpu, &y, &z);
    }
}

#[codelet(target = "cpu")]
fn ramp(skip: usize, width: usize, y: &mut [u32], count: &mut u64) {
    for (i, j) in parallel((skip..width, 0..y.len() / width)) {
        y[j * width + i] = (i + 3 * j) as u32;
        *count += 1;
    }
}

#[test]
#[ignore = "large enough to be stored past the cache: it runs in release builds"]
fn streamed_stores_reach_every_element_at_any_alignment() {
    assert!(ramp::codelet().source(Target::Cpu).unwrap().contains(".stream("));
    for (skip, width) in [(0, 12_000_000), (1, 12_000_000), (3, 1001), (2, 21)] {
        let y = vec![7; 12_000_000];
        let wanted = on_each!(direct ramp(val skip, val width, mut y, mut One(0)));
        assert!(on_each!(ramp(val skip, val width, mut y, mut One(0))).into_iter().all(|got| got.1.unwrap() == wanted));
    }
}
