//! Rust that is outside the language.
#![allow(warnings)]

use starpu::prelude::*;

#[codelet]
fn allocates(n: usize, x: &[f32], y: &mut [f32]) {
    let v = vec![1.0f32; n];
}

#[codelet]
fn prints(n: usize, x: &[f32], y: &mut [f32]) {
    println!("{n}");
}

#[codelet]
fn collects(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = x.iter().map(|x| x * 2.0).collect::<Vec<f32>>()[0];
}

#[codelet]
fn unknown_method(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = x[0].to_int_unchecked::<u8>() as f32;
}

#[codelet]
fn unnamed_call(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = (|v: f32| v)(1.0);
}

#[codelet]
fn moves(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = x.iter().map(move |v| v + n as f32).sum();
}

#[codelet]
fn kept_iterator(n: usize, x: &[f32], y: &mut [f32]) {
    let mut items = x.iter();
    assert!(items.any(|v| *v > 0.0));
}

#[codelet]
fn adapted_parallel(n: usize, x: &[f32], y: &mut [f32]) {
    for (k, i) in parallel(0..n).enumerate() {}
}

#[codelet]
fn wide(n: usize, x: &[f32], y: &mut [f32]) {
    let big = 1u128;
}

#[codelet]
fn text(n: usize, x: &[f32], y: &mut [f32]) {
    let c = 'a';
}

#[codelet]
fn if_let(n: usize, x: &[f32], y: &mut [f32]) {
    if let 0 = n {}
}

#[codelet]
fn let_else(n: usize, x: &[f32], y: &mut [f32]) {
    let 0 = n else { return };
}

#[codelet]
fn unsafe_block(n: usize, x: &[f32], y: &mut [f32]) {
    unsafe {}
}

#[codelet]
fn raw_pointer(n: usize, x: &[f32], y: &mut [f32]) {
    let p = &raw const x[0];
}

#[codelet]
fn complex_remainder(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = (Complex::new(x[0], 1.0) % Complex::new(2.0, 1.0)).re;
}

#[codelet]
fn array_assignment(n: usize, x: &[f32], y: &mut [f32]) {
    let (a, b);
    [a, b] = [1, 2];
}

#[codelet]
fn cast(n: usize, x: &[f32], y: &mut [f32]) {
    let p = x as &[f32];
}

#[codelet]
fn from_std(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = std::hint::black_box(1.0);
}

#[codelet]
fn associated(n: usize, x: &[f32], y: &mut [f32]) {
    y[0] = f32::DIGITS as f32;
}

#[codelet]
fn function_as_value(n: usize, x: &[f32], y: &mut [f32]) {
    fn twice(v: f32) -> f32 {
        v + v
    }
    let f = twice;
}

#[codelet]
fn inner_type(n: usize, x: &[f32], y: &mut [f32]) {
    struct Inner(f32);
}

#[codelet]
fn bound_in_alternatives(n: usize, x: &[f32], y: &mut [f32]) {
    match (n, n) {
        (0, a) | (a, 0) => {}
        _ => {}
    }
}

#[codelet]
fn slice_pattern(n: usize, x: &[f32], y: &mut [f32]) {
    match x {
        [first, ..] => {}
        _ => {}
    }
}

#[codelet]
fn message_values(n: usize, x: &[f32], y: &mut [f32]) {
    assert!(n > 0, "{n} {n} {n} {n} {n} {n} {n}");
}

#[codelet]
fn message_not_literal(n: usize, x: &[f32], y: &mut [f32]) {
    assert!(n > 0, concat!("a", "b"));
}

#[codelet]
fn conditional(n: usize, x: &[f32], y: &mut [f32]) {
    #[cfg(unix)]
    let a = 1;
}

#[codelet]
fn array_of_slices(n: usize, x: &[f32], y: &mut [f32]) {
    let both = [x, x];
    y[0] = both[n][0];
}

#[codelet]
fn late_reference(n: usize, x: &[f32], y: &mut [f32]) {
    let part: &[f32];
    part = x;
    y[0] = part[0];
}

#[codelet]
fn after_filter(n: usize, x: &[f32], y: &mut [f32]) {
    for (k, v) in x.iter().filter(|v| **v > 0.0).enumerate() {}
}

#[codelet]
fn after_map(n: usize, x: &[f32], y: &mut [f32]) {
    for v in x.iter().map(|v| v + 1.0).skip(1) {}
}

#[codelet]
fn chosen_closure(n: usize, x: &[f32], y: &mut [f32]) {
    let (mut a, mut b) = (0, 0);
    let one = if n > 0 { &mut a } else { &mut b };
    *one = 1;
}

#[codelet]
fn compares_much(n: usize, x: &[f32], y: &mut [f32]) {
    let (a, b) = ([x[0]; 5000], [x[1]; 5000]);
    assert_eq!(a, b);
}

#[codelet]
fn large_array(n: usize, x: &[f32], y: &mut [f32]) {
    let mut a = [0.0f32; 1 << 20];
    a[n] = 1.0;
    y[0] = a[1];
}

#[codelet]
fn large_array_in_loop(n: usize, x: &[f32], y: &mut [f32]) {
    for i in parallel(0..n) {
        let mut a = [0.0f32; 1 << 15];
        a[i] = 1.0;
        y[i] = a[n];
    }
}

#[device]
#[derive(Clone, Copy)]
struct Point(f32);

impl std::ops::Neg for Point {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

#[codelet]
fn overloaded(points: &mut [Point]) {
    points[0] = -points[1];
}

#[codelet]
fn unfolded(y: &mut [f32]) {
    let axes = (0..2, 0..3);
    for (i, j) in parallel(axes) {}
}

fn main() {}
