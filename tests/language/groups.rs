//! Work-groups.

use starpu::prelude::*;

use crate::common::*;

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn tiled_product(a: MatrixRef<f64>, b: MatrixRef<f64>, mut c: MatrixMut<f64>) {
    const TILE: usize = 8;
    let (m, n, depth) = (c.rows(), c.cols(), a.cols());
    assert!(a.rows() == m && b.cols() == n && b.rows() == depth);
    for (gi, gj) in groups((0..m.div_ceil(TILE), 0..n.div_ceil(TILE))) {
        let mut sums = [[0.0; TILE]; TILE];
        let (mut left, mut right) = ([[0.0; TILE]; TILE], [[0.0; TILE]; TILE]);
        for k0 in (0..depth).step_by(TILE) {
            for (x, y) in lanes((0..TILE, 0..TILE)) {
                left[y][x] = if gi * TILE + x < m && k0 + y < depth { a[(gi * TILE + x, k0 + y)] } else { 0.0 };
                right[y][x] = if k0 + x < depth && gj * TILE + y < n { b[(k0 + x, gj * TILE + y)] } else { 0.0 };
            }
            for (x, y) in lanes((0..TILE, 0..TILE)) {
                for k in 0..TILE {
                    sums[y][x] += left[k][x] * right[y][k];
                }
            }
        }
        for (x, y) in lanes((0..TILE, 0..TILE)) {
            let (i, j) = (gi * TILE + x, gj * TILE + y);
            if i < m && j < n {
                c[(i, j)] = sums[y][x];
            }
        }
    }
}

#[test]
fn tiles_are_shared_and_what_a_lane_owns_is_in_registers() {
    let source = tiled_product::codelet().source(Target::Cuda).unwrap();
    assert!(source.contains("__shared__ f64 left[8][8]") && source.contains("    f64 sums[1];"), "{source}");
    agree!(tiled_product(ref matrix(11, 13), ref matrix(13, 9), mut Matrix::<f64>::zeros(11, 9)));
    assert_eq!(tiled_product::codelet().fallbacks(), 0);
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn block_sums(x: &[u32], by_tree: &mut [u32], by_variable: &mut [u32], by_element: &mut [u32], total: &mut u32) {
    for g in groups(0..x.len() / 32) {
        let mut partial = [0u32; 32];
        let mut sum = 0;
        for t in lanes(0..32) {
            partial[t] = x[g * 32 + t];
            sum += x[g * 32 + t];
            by_element[g] += x[g * 32 + t];
        }
        let mut half = 16;
        while half > 0 {
            for t in lanes(0..half) {
                partial[t] += partial[t + half];
            }
            half /= 2;
        }
        (by_tree[g], by_variable[g]) = (partial[0], sum);
        *total += sum;
    }
}

#[test]
fn a_group_reduces_by_tree_by_variable_and_by_element() {
    let (x, zeros) = (seeded(96, |rng| rng.u32(..1000)), vec![0u32; 3]);
    let (by_tree, by_variable, by_element, total) =
        agree!(block_sums(ref x, mut zeros, mut zeros, mut zeros, mut One(0u32)));
    assert!(by_tree == by_variable && by_tree == by_element && total.0 == x.iter().sum());
}

#[codelet]
fn shared_histogram(x: &[u8], counts: &mut [u32]) {
    for g in groups(0..x.len().div_ceil(100)) {
        let mut own = [0u16; 6];
        for t in lanes(0..100) {
            if g * 100 + t < x.len() {
                own[x[g * 100 + t] as usize] += 1;
            }
        }
        for bin in lanes(0..6) {
            counts[bin] += own[bin] as u32;
        }
    }
}

#[test]
fn lanes_accumulate_in_shared_memory_and_a_failed_lane_leaves_with_its_group() {
    let mut x = seeded(250, |rng| rng.u8(..6));
    agree!(shared_histogram(ref x, mut vec![0u32; 6]));
    x[123] = 6;
    fails!(["index 6 is out of bounds for `own`"] shared_histogram(ref x, mut vec![0u32; 6]));
}

#[codelet]
fn strided_lanes(stride: usize, width: usize, y: &mut [u32]) {
    for g in groups(0..3usize) {
        for t in lanes(0..width) {
            let at = (g * width + t) * stride;
            y[at] = y[at].wrapping_mul(3).wrapping_add(t as u32);
        }
    }
}

#[test]
fn lanes_run_in_order_when_their_launch_check_fails() {
    agree!(strided_lanes(val 2usize, val 300usize, mut vec![1u32; 1800]));
    agree!(strided_lanes(val 0usize, val 20usize, mut vec![1u32; 1]));
}
