//! The kernels, as in `peers/loops.h`. Each is a function of one element, which a codelet and rayon both call.

#![allow(unused_variables, reason = "all kernels take the same parameters")]

use starpu::prelude::*;

use crate::shapes::kernels;

kernels! {
    map axpy: f32 = axpy_at;
    map triad: f64 = triad_at;
    grid stencil: f32 = stencil_at;
    sum dot: f32 = dot_at;
    bins histogram: u32 = bin_at;
    rows nbody: f32 = nbody_at;
    grid mandelbrot: f32 = mandelbrot_at;
    map black_scholes: f32 = black_scholes_at;
    map hash: u32 = hash_at;
    rows matvec_by_rows: f64 = row_at;
    rows matvec_by_columns: f32 = column_at;
    grid blur: f64 = blur_at;
    map wave: f32 = wave_at;
    map softplus: f64 = softplus_at;
    map collatz: u32 = collatz_at;
    sum lookup: f32 = lookup_at;
    grid sobel: f32 = sobel_at;
    sum entropy: f64 = entropy_at;
    map newton: f64 = newton_at;
    map descend: u32 = descend_at;
    grid symmetrize: f32 = symmetrize_at;
    map gamma: f32 = gamma_at;
    map overlay: u32 = overlay_at;
    rows nearest: f32 = nearest_at;
    grid life: u32 = life_at;
    sum huber: f64 = huber_at;
    map kepler: f32 = kepler_at;
}

#[device]
fn axpy_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    2.5 * a[i] + b[i]
}

#[device]
fn triad_at(side: usize, a: &[f64], b: &[f64], i: usize) -> f64 {
    a[i] * b[i] + a[i]
}

#[device]
fn stencil_at(side: usize, a: &[f32], b: &[f32], i: usize, j: usize) -> f32 {
    let at = j * side + i;
    a[at] + 0.2 * (a[at - 1] + a[at + 1] + a[at - side] + a[at + side] - 4.0 * a[at])
}

#[device]
fn dot_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    a[i] * b[i]
}

#[device]
fn bin_at(a: u32) -> usize {
    (a >> 24) as usize
}

#[device]
fn nbody_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    let (x, y, mut pull) = (a[i], b[i], 0.0);
    for j in 0..side {
        let (dx, dy) = (a[j] - x, b[j] - y);
        let squared = dx * dx + dy * dy + 1e-4;
        pull += (dx + dy + 2.0) / (squared * squared.sqrt());
    }
    pull
}

#[device]
fn mandelbrot_at(side: usize, a: &[f32], b: &[f32], i: usize, j: usize) -> f32 {
    let (re, im) = (3.0 * i as f32 / side as f32 - 2.0, 2.0 * j as f32 / side as f32 - 1.0);
    let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
    while steps < 64 && x * x + y * y <= 4.0 {
        (x, y, steps) = (x * x - y * y + re, 2.0 * x * y + im, steps + 1);
    }
    steps as f32
}

#[device]
fn normal(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let series = 0.319_381_5 + t * (-0.356_563_8 + t * (1.781_478 + t * (-1.821_256 + t * 1.330_274)));
    let tail = (-0.5 * x * x).exp() * 0.398_942_3 * t * series;
    if x > 0.0 { 1.0 - tail } else { tail }
}

#[device]
fn black_scholes_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    let (spot, years) = (50.0 + 100.0 * a[i], 0.25 + b[i]);
    let spread = 0.3 * years.sqrt();
    let d = ((spot / 100.0).ln() + 0.065 * years) / spread;
    spot * normal(d) - 100.0 * (-0.02 * years).exp() * normal(d - spread)
}

#[device]
fn hash_at(side: usize, a: &[u32], b: &[u32], i: usize) -> u32 {
    (0..8).fold(a[i], |h, _| (h ^ h >> 15).wrapping_mul(0x2c1b_3c6d).wrapping_add(b[i]))
}

#[device]
fn row_at(side: usize, a: &[f64], b: &[f64], i: usize) -> f64 {
    (0..side).map(|j| a[i * side + j] * b[j]).sum()
}

#[device]
fn column_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    (0..side).map(|j| a[j * side + i] * b[j]).sum()
}

#[device]
fn blur_at(side: usize, a: &[f64], b: &[f64], i: usize, j: usize) -> f64 {
    let mut sum = 0.0;
    for dj in 0..3 {
        for di in 0..3 {
            sum += a[(j + dj - 1) * side + i + di - 1] * b[3 * dj + di];
        }
    }
    sum
}

#[device]
fn wave_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    (20.0 * a[i]).sin() * (7.0 * b[i]).cos() + 1.0
}

#[device]
fn softplus_at(side: usize, a: &[f64], b: &[f64], i: usize) -> f64 {
    (1.0 + (8.0 * a[i] - 4.0).exp()).ln() * b[i]
}

#[device]
fn collatz_at(side: usize, a: &[u32], b: &[u32], i: usize) -> u32 {
    let (mut value, mut steps) = ((a[i] >> 26) + 1, 0);
    while value != 1 {
        value = if value & 1 != 0 { 3 * value + 1 } else { value >> 1 };
        steps += 1;
    }
    steps
}

#[device]
fn lookup_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    let position = 63.0 * a[i];
    let below = position as usize;
    b[below] + (position - below as f32) * (b[below + 1] - b[below])
}

#[device]
fn sobel_at(side: usize, a: &[f32], b: &[f32], i: usize, j: usize) -> f32 {
    let (up, at, down) = ((j - 1) * side + i, j * side + i, (j + 1) * side + i);
    let across = a[up + 1] + 2.0 * a[at + 1] + a[down + 1] - a[up - 1] - 2.0 * a[at - 1] - a[down - 1];
    let along = a[down - 1] + 2.0 * a[down] + a[down + 1] - a[up - 1] - 2.0 * a[up] - a[up + 1];
    let edge = (across * across + along * along).sqrt();
    if edge > b[at] { edge } else { 0.0 }
}

#[device]
fn entropy_at(side: usize, a: &[f64], b: &[f64], i: usize) -> f64 {
    if a[i] > 0.1 { a[i] * (a[i] / (b[i] + 0.01)).ln() } else { 0.0 }
}

#[device]
fn newton_at(side: usize, a: &[f64], b: &[f64], i: usize) -> f64 {
    let (cube, mut root) = (1.0 + 99.0 * a[i], 1.0 + 4.0 * b[i]);
    loop {
        let step = (root * root * root - cube) / (3.0 * root * root);
        root -= step;
        if step * step < 1e-12 {
            return root;
        }
    }
}

#[device]
fn descend_at(side: usize, a: &[u32], b: &[u32], i: usize) -> u32 {
    let mut node = 0u32;
    for _ in 0..6 {
        node = 2 * node + if a[i] < b[node as usize] { 1 } else { 2 };
    }
    node
}

#[device]
fn symmetrize_at(side: usize, a: &[f32], b: &[f32], i: usize, j: usize) -> f32 {
    0.5 * (a[j * side + i] + a[i * side + j])
}

#[device]
fn gamma_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    if a[i] < 0.04 { a[i] / 12.92 } else { ((a[i] + 0.055) / 1.055).powf(2.0 + b[i]) }
}

#[device]
fn overlay_at(side: usize, a: &[u32], b: &[u32], i: usize) -> u32 {
    let (alpha, mut pixel) = (a[i] >> 24, 0);
    for channel in 0..3 {
        let (top, bottom) = (a[i] >> (8 * channel) & 255, b[i] >> (8 * channel) & 255);
        pixel |= ((top * alpha + bottom * (255 - alpha)) / 255) << (8 * channel);
    }
    pixel
}

#[device]
fn nearest_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    let (mut least, mut best) = (9.0, 0);
    for j in 0..side {
        let (dx, dy) = (a[side + j] - a[i], b[side + j] - b[i]);
        if dx * dx + dy * dy < least {
            (least, best) = (dx * dx + dy * dy, j as u32);
        }
    }
    best as f32
}

#[device]
fn life_at(side: usize, a: &[u32], b: &[u32], i: usize, j: usize) -> u32 {
    let mut alive = 0;
    for row in j - 1..j + 2 {
        alive += (a[row * side + i - 1] >> 31) + (a[row * side + i] >> 31) + (a[row * side + i + 1] >> 31);
    }
    (alive == 3 || alive == 4 && a[j * side + i] >> 31 == 1) as u32
}

#[device]
fn huber_at(side: usize, a: &[f64], b: &[f64], i: usize) -> f64 {
    let error = (a[i] - b[i]).abs();
    if error < 0.25 { 0.5 * error * error } else { 0.25 * (error - 0.125) }
}

#[device]
fn kepler_at(side: usize, a: &[f32], b: &[f32], i: usize) -> f32 {
    let (mean, eccentricity) = (6.0 * a[i], 0.5 * b[i]);
    let mut anomaly = mean;
    for _ in 0..4 {
        anomaly = mean + eccentricity * anomaly.sin();
    }
    anomaly
}
