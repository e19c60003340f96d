//! Iterators, slices and closures.

use starpu::prelude::*;

use crate::common::*;

#[device]
fn square(x: f64) -> f64 {
    x * x
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn iterators(x: &[f64], y: &[f64], out: &mut [f64]) {
    out[0] = x.iter().zip(y).map(|(a, b)| a * b).sum();
    out[1] = x.iter().copied().fold(f64::MIN, f64::max);
    out[2] = x.iter().rev().enumerate().skip(1).step_by(2).take(3).fold(0.0, |sum, (k, &v)| sum * 2.0 + v * k as f64);
    out[3] = y.iter().cloned().map(square).filter(|v| *v < 1.0).filter(|&v| v > 0.1).sum::<f64>();
    out[4] = x.windows(3).map(|w| w[0] - w[2]).product();
    out[5] = x.chunks(4).map(|chunk| chunk.iter().sum::<f64>() / chunk.len() as f64).sum();
    out[6] = x.chunks_exact(4).zip(1..).map(|(chunk, k)| chunk[3] * k as f64).sum();
    out[7] = (x.iter().any(|&v| v > 1.5) as u8 + 2 * y.iter().all(|v| v.abs() < 2.0) as u8).into();
    out[8] = (1..=x.len()).rev().filter(|k| (2..5).contains(k)).count() as f64;
    out[9] = x[..0].iter().sum();
    let scaled = |v: f64, k: usize| v * y[k];
    out[10] = [1.0, 2.0, 3.0].map(|v| scaled(v, 1)).into_iter().sum();
}

#[test]
fn iterator_chains_agree() {
    agree!(iterators(ref doubles(11), ref doubles(9), mut vec![1.0; 11]));
    agree!(iterators(ref doubles(1), ref doubles(2), mut vec![1.0; 11]));
}

#[device]
fn sort(row: &mut [i32]) {
    for i in 1..row.len() {
        let mut j = i;
        while j > 0 && row[j - 1] > row[j] {
            row.swap(j - 1, j);
            j -= 1;
        }
    }
}

#[codelet]
fn slices(x: &[i32], y: &mut [i32], z: &mut [i32]) {
    y.copy_from_slice(x);
    for row in parallel(0..y.len() / 5) {
        let row = &mut y[row * 5..row * 5 + 5];
        sort(row);
        for (k, v) in row.iter_mut().enumerate() {
            *v += k as i32;
        }
    }
    let (front, back) = z.split_at_mut(4);
    front.fill(-1);
    back[..4].copy_from_slice(&y[1..=4]);
    back.iter_mut().zip(front.iter()).for_each(|(b, f)| *b *= f);
    let mut rest = x;
    while !rest.is_empty() {
        z[9] ^= std::mem::replace(&mut y[0], rest[0]);
        rest = &rest[rest.len().div_ceil(2)..];
    }
}

#[test]
fn slices_are_cut_filled_copied_and_sorted() {
    agree!(slices(ref seeded(20, |rng| rng.i32(-50..50)), mut vec![0; 20], mut vec![3; 10]));
    fails!(["from a length of 2 to a length of 20"] slices(ref vec![0; 2], mut vec![0; 20], mut vec![3; 10]));
}
