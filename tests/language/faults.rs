//! The kinds of fault that translators like this one have had. Inputs arrive at run time, so nothing is folded.

use starpu::prelude::*;

use crate::common::*;

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn integers(x: &[i32], b: u8, out: &mut [i32]) {
    out[0] = x[0] / 5;
    out[1] = x[0] % 5;
    out[2] = x[1].rem_euclid(3);
    out[3] = x[2].wrapping_mul(x[2]) >> 20;
    out[4] = (b.wrapping_add(100) / 2) as i32;
    out[5] = x[3] >> 1;
    out[6] = x[4].wrapping_shl(x[5] as u32);
}

#[test]
fn division_overflow_promotion_and_shifts_are_rusts() {
    let (out,) = agree!(integers(ref vec![-6, -2, 46341, -8, 1, 33], val 200u8, mut vec![0; 7]));
    assert_eq!(out, [-1, -1, 1, -2048, 22, -4, 2]);
}

#[codelet]
fn floats_to_integers(x: &[f32], out: &mut [i64]) {
    out[0] = x[0] as u8 as i64;
    out[1] = x[1] as u32 as i64;
    out[2] = x[2] as i32 as i64;
    out[3] = (x[3].abs() / x[3]) as i32 as i64;
    out[4] = x[2].min(x[1]) as i64;
    out[5] = x[1].min(x[2]) as i64;
}

#[test]
fn casts_saturate_division_is_exact_and_min_ignores_nan() {
    let (out,) = agree!(floats_to_integers(ref vec![300.0, -1.0, f32::NAN, 33.0], mut vec![7i64; 6]));
    assert_eq!(out, [255, 0, 0, 1, -1, -1]);
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn greatest_and_sum(x: &[f32], greatest: &mut f32, total: &mut f32) {
    let (mut m, mut sum) = (*greatest, 0.0);
    for i in parallel(0..x.len()) {
        m = m.max(x[i]);
        sum += x[i];
    }
    (*greatest, *total) = (m, sum);
}

#[test]
fn reductions_start_from_their_own_identity_and_reach_outer_scalars() {
    let x: Vec<f32> = (1..20).map(|k| -k as f32).collect();
    assert_eq!(agree!(greatest_and_sum(ref x, mut One(-1000.0f32), mut One(5.0f32))), (One(-1.0), One(-190.0)));
}

#[device]
fn next(mut i: u64) -> u64 {
    i += 1;
    i
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
#[allow(unused_assignments, clippy::mut_range_bound, clippy::approx_constant)]
fn statements(a: &[i32], zero: usize, four: i32, out: &mut [i32], wide: &mut [f64]) {
    out[0] = (zero > 0 && a[zero - 1] == 1) as i32;

    let mut s = 0;
    for i in 0..four - 2 {
        s += i;
    }
    let mut i = 0;
    while i < four - 1 {
        s += 10;
        i += 1;
    }
    out[1] = s;

    let (mut n, mut c) = (four, 0);
    for _ in 0..n {
        n = 1;
        c += 1;
    }
    out[2] = c;

    let mut s = 0;
    for i in 0..four + 6 {
        if i % 2 == 0 {
            continue;
        }
        if i > 7 {
            break;
        }
        s += i;
    }
    out[3] = s;

    let mut x = a[0];
    x += {
        x = 10;
        2
    };
    out[4] = x;
    let mut x = a[0];
    out[5] = x + {
        x = 10;
        2
    };

    let double = four - 2;
    let kernel = four - 1;
    let (float4, restrict, sp_tag, r#struct, größe) = (a[0], a[0], a[0], a[0], a[0]);
    out[6] = double * kernel * float4 * restrict * sp_tag * r#struct * größe;
    out[7] = next(four as u64) as i32;

    let x = 3.141592653589793;
    wide[0] = x;
}

#[test]
fn statements_keep_their_order_scope_and_types() {
    let (out, wide) = agree!(statements(ref vec![1], val 0usize, val 4, mut vec![9; 8], mut vec![0.0f64]));
    assert_eq!((out, wide[0]), (vec![0, 31, 4, 16, 12, 3, 6, 5], std::f64::consts::PI));
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn count_trips(first: i32, last: i32, step: usize, trips: &mut u32, total: &mut i32) {
    for i in parallel((first..=last).step_by(step)) {
        *trips += 1;
        *total += i;
    }
}

#[test]
fn a_stepped_range_has_its_own_trip_count() {
    assert_eq!(agree!(count_trips(val 1, val 5, val 2usize, mut One(0u32), mut One(0))), (One(3), One(9)));
    assert_eq!(agree!(count_trips(val i32::MAX - 1, val i32::MAX, val 5usize, mut One(0u32), mut One(0))).0, One(1));
    assert_eq!(agree!(count_trips(val 1, val 0, val 1usize, mut One(7u32), mut One(0))).0, One(7));
}

#[codelet]
fn find_iteration(start: u64, end: u64, wanted: u64, seen: &mut u64) {
    for i in parallel(start..end) {
        if i == wanted {
            *seen |= i;
        }
    }
}

#[test]
fn iterations_past_32_bits_see_their_number() {
    let wanted = 2_147_551_327u64;
    assert_eq!(agree!(find_iteration(val wanted - 100, val wanted + 100, val wanted, mut One(0u64))), (One(wanted),));
}

#[test]
#[ignore = "two billion iterations a target: it runs in release builds"]
fn a_loop_of_over_two_billion_iterations_counts_them_all() {
    let wanted = 2_147_551_327u64;
    for (target, seen) in on_each!(find_iteration(val 0u64, val wanted + 2, val wanted, mut One(0u64))) {
        assert_eq!(seen.unwrap(), (One(wanted),), "on {target}");
    }
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn number(y: &mut [u32]) {
    for i in parallel(0..y.len()) {
        y[i] = i as u32;
    }
}

#[test]
fn an_empty_range_succeeds() {
    assert_eq!(agree!(number(mut Vec::<u32>::new())), (vec![],));
}
