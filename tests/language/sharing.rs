//! `#[device]` items, across modules and crates.

use std::f32::consts::PI;

use starpu::kernels::gemm;
use starpu::prelude::*;

use crate::common::*;

mod geometry {
    use starpu::prelude::*;

    #[device]
    #[derive(Clone, Copy, Debug)]
    pub struct Point(pub f32, pub f32);

    #[device]
    #[derive(Clone, Copy, Debug)]
    pub struct Body {
        pub tag: u8,
        pub at: Point,
        pub history: [f64; 3],
        pub mass: i16,
    }

    #[device]
    const SCALE: f32 = 1.0 / 3.0;

    #[device]
    fn helper(x: f32) -> f32 {
        x * SCALE
    }

    #[device]
    pub fn shrink(p: Point) -> Point {
        Point(helper(p.0), helper(p.1))
    }

    #[device]
    pub fn remember(body: &mut Body, value: f64) {
        for k in (1..body.history.len()).rev() {
            body.history[k] = body.history[k - 1];
        }
        body.history[0] = value;
    }
}

mod other {
    #[starpu::device]
    pub fn helper<T: starpu::Real>(x: T) -> T {
        x + T::ONE
    }

    #[starpu::device]
    pub const TABLE: [[i16; 2]; 3] = [[1, -2], [3, -4], [5, -6 * 7]];
}

use geometry::{Body, Point, shrink as smaller};
use other::*;

#[device]
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Move {
    Stay,
    Shrink = 5,
    Turn,
}

#[device]
#[derive(Clone, Copy)]
struct Settings {
    how: Move,
    is_on: bool,
    origin: Point,
}

#[device]
const HOME: Point = Point(0.5, -PI);

#[codelet]
fn advance(settings: Settings, first: &Body, bodies: &mut [Body]) {
    for i in parallel(0..bodies.len()) {
        let body = &mut bodies[i];
        let Point(x, y) = body.at;
        body.at = match settings.how {
            _ if !settings.is_on => HOME,
            Move::Shrink => smaller(body.at),
            Move::Stay | Move::Turn => Point(helper(y) * PI, settings.origin.0 - x),
        };
        geometry::remember(body, helper(first.history[i % 3]));
        *body =
            Body { mass: TABLE[i % 3][i % 2] + settings.how as i16, tag: (settings.how == Move::Turn).into(), ..*body };
    }
}

#[test]
fn items_bring_their_private_helpers_and_their_layouts() {
    let bodies = seeded(9, |rng| Body {
        tag: rng.u8(..),
        at: Point(rng.f32(), rng.f32()),
        history: [rng.f64(), 2.0, 3.0],
        mass: 1,
    });
    for (how, is_on) in [(Move::Stay, false), (Move::Shrink, true), (Move::Turn, true)] {
        agree!(advance(val Settings { how, is_on, origin: Point(1.0, 2.0) }, ref One(bodies[4]), mut bodies));
    }
}

#[codelet]
fn update_corner(op: Op, a: MatrixRef<f64>, mut c: MatrixMut<f64>) {
    let half = c.rows() / 2;
    gemm(op, Op::N, 4.0, a.sub(0..half, 0..half), a.sub(1..half + 1, 0..half), 2.0, c.sub(1..half + 1, 0..half));
}

#[test]
fn a_codelet_calls_one_from_another_crate() {
    let whole = Matrix::from_fn(6, 6, |i, j| (3 * i + j) as f64);
    agree!(update_corner(val Op::T, ref whole, mut whole));
}

#[test]
fn items_may_be_local_to_a_function() {
    #[device]
    fn twice(x: u32) -> u32 {
        2 * x
    }

    #[codelet(target = "cpu")]
    fn flags(x: &mut [u32], odd: &mut [bool]) {
        for i in parallel(0..x.len()) {
            (odd[i], x[i]) = (x[i] % 2 == 1, twice(x[i]));
        }
    }

    assert_eq!(agree!(flags(mut vec![1u32, 2], mut vec![false; 2])), (vec![2, 4], vec![true, false]));
}
