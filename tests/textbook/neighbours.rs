//! Kernels whose proofs need inequalities, signed indices or unrolling.

use starpu::prelude::*;

use crate::common::*;
use crate::{assert_close, table};

#[codelet]
fn floyd_warshall(mut path: MatrixMut<u32>) {
    let n = path.rows();
    for k in 0..n {
        for (i, j) in parallel((0..n, 0..n)) {
            if i != k && j != k {
                path[(i, j)] = path[(i, j)].min(path[(i, k)].saturating_add(path[(k, j)]));
            }
        }
    }
}

#[test]
fn floyd_warshall_measures_a_ring() {
    let distances = table(7, 7, |j, i| ((7 + j - i) % 7) as u32);
    let edges = distances.iter().map(|&d| if d > 1 { u32::MAX } else { d }).collect::<Vec<_>>();
    let (path,) = agree!(floyd_warshall(mut Matrix::from_vec(7, 7, edges.clone()).unwrap()));
    assert_eq!(table(7, 7, |j, i| path.view()[(i, j)]), distances);
}

#[device]
#[derive(Clone, Copy)]
struct Chip {
    rows: i32,
    cols: i32,
    conductance: f32,
}

#[device]
const NEIGHBOURS: [(i32, i32); 4] = [(-1, 0), (1, 0), (0, -1), (0, 1)];

#[codelet]
fn hotspot(chip: Chip, power: &[f32], temp: &[f32], next: &mut [f32]) {
    let Chip { rows, cols, conductance } = chip;
    for (r, c) in parallel((0..rows, 0..cols)) {
        let at = (r * cols + c) as usize;
        let mut flow = 0.0;
        for (dr, dc) in NEIGHBOURS {
            if (0..rows).contains(&(r + dr)) && (0..cols).contains(&(c + dc)) {
                flow += temp[((r + dr) * cols + c + dc) as usize] - temp[at];
            }
        }
        next[at] = temp[at] + power[at] + conductance * flow;
    }
}

#[test]
fn hotspot_gains_just_the_power() {
    let (chip, temp) = (Chip { rows: 5, cols: 7, conductance: 0.125 }, table(5, 7, |r, c| (r * c) as f32));
    let (next,) = agree!(hotspot(val chip, ref vec![1.0f32; 35], ref temp, mut vec![0.0f32; 35]));
    assert_eq!((next[34], next.iter().sum()), (23.75, temp.iter().sum::<f32>() + 35.0));
}

#[codelet]
fn heat_3d<'a>(n: usize, steps: u32, mut a: &'a mut [f64], mut b: &'a mut [f64]) {
    for _ in 0..steps {
        for (i, j, k) in parallel((1..n - 1, 1..n - 1, 1..n - 1)) {
            let at = i * n * n + j * n + k;
            let mut change = 0.0;
            for stride in [1, n, n * n] {
                change += a[at + stride] - 2.0 * a[at] + a[at - stride];
            }
            b[at] = a[at] + 0.125 * change;
        }
        std::mem::swap(&mut a, &mut b);
    }
}

#[test]
fn heat_spreads_from_a_point_and_is_conserved() {
    let point = table(343, 1, |at, _| f64::from(at == 171));
    let (a, _) = agree!(heat_3d(val 7, val 2, mut point, mut vec![0.0; 343]));
    assert_eq!((a[171], a.iter().sum()), (10.0 / 64.0, 1.0));
}

#[device]
fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

#[device]
#[derive(Clone, Copy, Debug)]
struct Particle {
    position: [f64; 3],
    charge: f64,
}

#[codelet]
fn lava_md(per_box: usize, particles: &[Particle], forces: &mut [[f64; 3]]) {
    let boxes = particles.len() / per_box;
    for (home, i) in parallel((0..boxes, 0..per_box)) {
        let me = particles[home * per_box + i];
        for offset in -1..=1 {
            let other = (home as isize + offset).rem_euclid(boxes as isize) as usize;
            for you in &particles[other * per_box..(other + 1) * per_box] {
                let strength = me.charge * you.charge * (-squared_distance(&me.position, &you.position)).exp();
                for axis in 0..3 {
                    forces[home * per_box + i][axis] += 2.0 * strength * (me.position[axis] - you.position[axis]);
                }
            }
        }
    }
}

#[test]
fn lava_md_forces_cancel() {
    let particles = seeded(20, |rng| Particle { position: [rng.f64(), rng.f64(), rng.f64()], charge: rng.f64() });
    let (wanted,) = on_each!(direct lava_md(val 4, ref particles, mut vec![[0.0; 3]; 20]));
    for (_, outcome) in on_each!(lava_md(val 4, ref particles, mut vec![[0.0; 3]; 20])) {
        let (forces,) = outcome.unwrap();
        assert_close(forces.as_flattened(), wanted.as_flattened());
        assert_close(&table(3, 1, |axis, _| forces.iter().map(|force| force[axis]).sum()), &[0.0; 3]);
        assert!(forces.iter().all(|force| force[0] != 0.0));
    }
}
