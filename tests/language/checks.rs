//! Bounds checks, assertions and the other ways to fail.

use starpu::prelude::*;

use crate::common::*;

const GATHER_LINE: u32 = line!() + 4;
#[codelet(target = "cpu,cuda,opencl,fpga")]
fn gather(index: &[u32], x: &[i32], y: &mut [i32]) {
    for i in parallel(0..y.len()) {
        y[i] = x[index[i] as usize];
    }
}

#[test]
fn a_bad_index_names_the_codelet_the_line_the_index_and_the_length() {
    let mut index = vec![1u32; 1000];
    index[777] = 12;
    let place = format!("checks.rs:{GATHER_LINE}: ");
    fails!(["`gather`", place, "index 12 is out of bounds for `x`, of length 3"] gather(ref index, ref vec![1, 2, 3], mut vec![0; 1000]));
    // The device is still usable.
    assert_eq!(agree!(gather(ref vec![2u32, 0], ref vec![1, 2, 3], mut vec![0; 2])), (vec![3, 1],));
}

#[test]
fn checks_are_proved_or_hoisted_or_kept() {
    assert_reports(gather::codelet(), "index into `y`: proved");
    assert_reports(gather::codelet(), "index into `index`: hoisted");
    assert_reports(gather::codelet(), "index into `x`: kept");
    fails!(["index 2 is out of bounds for `index`"] gather(ref vec![0u32; 2], ref vec![1], mut vec![0; 3]));
}

#[codelet]
fn copy_flagged(flags: &[u8], x: &[i32], y: &mut [i32]) {
    for i in parallel(0..y.len()) {
        if flags[i] != 0 {
            y[i] = x[i];
        }
    }
}

#[test]
fn a_hoisted_check_never_fails_what_the_direct_call_finishes() {
    assert_reports(copy_flagged::codelet(), "index into `x`: hoisted");
    assert_eq!(agree!(copy_flagged(ref vec![1u8, 0, 0], ref vec![5], mut vec![0; 3])), (vec![5, 0, 0],));
}

#[codelet]
fn divide(a: &[i32], b: &[i32], y: &mut [i32]) {
    assert_eq!(a.len(), b.len(), "{} against {n} of {{them}}", y.len(), n = 2 * a.len());
    for i in parallel(0..y.len()) {
        assert!(a[i] != 13, "unlucky at {i}: {:?}", (a[i] as f32 / 2.0, b[i] < 0));
        y[i] = a[i] / b[i];
    }
}

#[test]
fn division_and_assertions_fail_with_their_values() {
    fails!(["division by zero in 7 / 0"] divide(ref vec![4, 7], ref vec![2, 0], mut vec![0; 2]));
    fails!(["overflow in -2147483648 / -1"] divide(ref vec![i32::MIN], ref vec![-1], mut vec![0]));
    fails!(["a.len() == b.len() (left: 1, right: 2): 3 against 2 of {them}"] divide(ref vec![1], ref vec![1, 1], mut vec![0; 3]));
    fails!(["unlucky at 1: (6.5, true)"] divide(ref vec![1, 13], ref vec![1, -1], mut vec![0; 2]));
}

#[codelet]
fn slices(which: u32, n: usize, x: &[i32], a: MatrixRef<i32>, out: &mut i32) {
    *out = match which {
        0 => x[1..n].len() as i32,
        1 => x[..=n][0],
        2 => a[(n, 0)],
        3 => a.col(n)[0],
        4 => a.sub(0..n, 0..1).rows() as i32,
        5 => x.chunks(n).len() as i32,
        6 => [1, 2, 3][n],
        _ => unreachable!("case {which}"),
    };
}

#[test]
fn every_kind_of_access_is_checked() {
    let (x, a) = (vec![0; 3], Matrix::<i32>::zeros(2, 3));
    let cases = [
        (0u32, 4usize, "range 1..4 is out of bounds for `x`, of length 3"),
        (0, 0, "range 1..0"),
        (1, usize::MAX, "index 18446744073709551615"),
        (2, 2, "index (2, 0) is out of bounds for `a`, which is 2 x 3"),
        (3, 3, "column 3"),
        (4, 3, "block (0..3, 0..1)"),
        (5, 0, "`chunks` was given 0"),
        (6, 3, "index 3 is out of bounds for an array, of length 3"),
        (9, 0, "unreachable: case 9"),
    ];
    for (which, n, message) in cases {
        fails!([message] slices(val which, val n, ref x, ref a, mut One(0)));
    }
}

#[codelet]
fn trust_a_length(length: &[u32], y: &mut [u32]) {
    let n = length[0] as usize;
    assert!(n <= y.len());
    for i in parallel(0..y.len().max(1 << 20)) {
        if i < n {
            y[i] = 1;
        }
    }
}

#[test]
fn a_kernel_does_not_run_after_the_check_that_its_proof_rests_on_has_failed() {
    assert_reports(trust_a_length::codelet(), "index into `y`: proved");
    fails!(["n <= y.len()"] trust_a_length(ref vec![1u32 << 20], mut vec![0u32; 4]));
}

#[codelet]
fn fail_early(limit: &[u64], total: &mut u64) {
    for i in parallel(0..1u64 << 50) {
        *total += limit[if i == 0 { 999 } else { (i % 999) as usize }];
    }
}

#[test]
#[ignore = "it launches the largest grid: it runs in release builds"]
fn the_other_iterations_stop_soon_after_one_fails() {
    fails!(["index 999 is out of bounds"] fail_early(ref vec![0u64; 999], mut One(0u64)));
}

/// By the time that these fail, other workers are deep in chunks of their own.
#[codelet(target = "cpu")]
fn fail_late(reduces: bool, limit: &[u64], total: &mut u64) {
    if reduces {
        for i in parallel(0..1u64 << 60) {
            *total += limit[if i == 3 << 20 { 999 } else { (i % 999) as usize }];
        }
    }
    for i in parallel(0..1u64 << 60) {
        assert!(limit[if i == 3 << 20 { 999 } else { (i % 999) as usize }] == 0);
    }
}

#[test]
fn workers_leave_the_chunks_that_they_have_begun_when_one_fails() {
    for reduces in [false, true] {
        let (limit, total) = (RT.register(vec![0u64; 999]), RT.variable(0u64));
        RT.submit(fail_late::task(reduces, &limit, &total)).unwrap();
        assert!(total.into_inner().unwrap_err().to_string().contains("index 999 is out of bounds"));
    }
}

#[codelet]
fn overflow(x: &mut [i32]) {
    for i in parallel(0..x.len()) {
        x[i] = -(x[i] * 2 + 1) << 33u32.min(x.len() as u32 * 33);
    }
}

#[test]
fn integers_wrap_in_every_profile() {
    for (target, x) in on_each!(overflow(mut vec![i32::MAX])) {
        assert_eq!(x.unwrap(), (vec![2],), "on {target}");
    }
}

#[codelet]
fn halves(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..y.len()) {
        y[i] = if n < 256 { x[(n as u8 as usize) / 2] } else { x[n / 2] };
    }
}

#[test]
fn what_is_equal_in_one_branch_is_not_taken_for_equal_in_another() {
    fails!(["index 257"] halves(val 514usize, ref vec![0.0f32; 2], mut vec![0.0f32; 3]));
}

#[codelet]
fn in_turn(n: u64, index: &[u32], y: &mut [u64]) {
    for (k, v) in (0..=u64::MAX).zip(y.iter_mut()) {
        let mut large = [0u64; 100_000];
        large[index[0] as usize] = k;
        *v = large[1];
    }
    y[index[1] as usize] = 7;
    assert!(n != 1);
    for k in 0..n.wrapping_sub(2) {
        for i in parallel(0..y.len()) {
            y[i] += index[k as usize * y[i] as usize] as u64;
        }
    }
}

#[test]
fn serial_code_fails_in_its_own_order_and_a_failed_kernel_ends_the_hosts_loop() {
    assert_eq!(agree!(in_turn(val 2u64, ref vec![1u32, 0], mut vec![0u64; 3])), (vec![7, 1, 2],));
    fails!(["index 9"] in_turn(val 1u64, ref vec![1u32, 9], mut vec![0u64; 3]));
    fails!(["`index`, of length 2"] in_turn(val 0u64, ref vec![1u32, 0], mut vec![0u64; 1]));
}
