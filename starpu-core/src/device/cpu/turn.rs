//! Transposes what a loop reads against the grain, a tile at a time, so that its lanes load neighbours.

use std::mem::MaybeUninit;

use super::lanes::Element;
use super::{Aligned, Rows};
use crate::Result;

/// The most iterations in a row of a tile, which is also the distance between its rows.
const WIDTH: usize = 528;
const HEIGHT: usize = 8;

/// Passes `rows` to `run` in tiles, with a pointer and a pitch that have iteration `(x, y)` at `y * pitch + x`.
/// The first iteration's element is at `first`, the next in its row `step` further on, and the next row's beside it.
///
/// # Safety
/// Each iteration's element can be read.
#[inline(never)]
pub unsafe fn turn<T: Element, Totals>(
    (first, step): (*mut T, usize),
    (xs, ys, z): Rows,
    mut totals: Totals,
    run: impl Fn(Rows, (*mut T, usize), Totals) -> Result<Totals>,
) -> Result<Totals> {
    let mut tile = MaybeUninit::<Aligned<[[T; WIDTH]; HEIGHT]>>::uninit();
    let tile = tile.as_mut_ptr().cast::<T>();
    for x in xs.clone().step_by(WIDTH) {
        for y in ys.clone().step_by(HEIGHT) {
            let (width, height) = (WIDTH.min(xs.end - x), HEIGHT.min(ys.end - y));
            let from = first.wrapping_add((x - xs.start).wrapping_mul(step)).wrapping_add(y - ys.start);
            // SAFETY: the caller's contract, and the tile is large enough.
            unsafe { transpose(from, step, tile, width, height) };
            let origin = tile.wrapping_sub(y.wrapping_mul(WIDTH)).wrapping_sub(x);
            totals = run((x..x + width, y..y + height, z), (origin, WIDTH), totals)?;
        }
    }
    Ok(totals)
}

/// Sets `to[y * WIDTH + x]` to `from[x * step + y]`. Squares overlap where the sizes are no multiples of theirs.
unsafe fn transpose<T: Element>(from: *mut T, step: usize, to: *mut T, width: usize, height: usize) {
    let side = if cfg!(target_arch = "x86_64") { 16 / size_of::<T>() } else { usize::MAX };
    let ends =
        |x: usize, y: usize| (from.wrapping_add(x.wrapping_mul(step)).wrapping_add(y), to.wrapping_add(y * WIDTH + x));
    if width < side || height < side {
        for (from, to) in (0..height).flat_map(|y| (0..width).map(move |x| ends(x, y))) {
            // SAFETY: the caller's contract.
            unsafe { to.write(from.read()) };
        }
        return;
    }
    #[cfg(target_arch = "x86_64")]
    for x in (0..width.div_ceil(side)).map(|k| (k * side).min(width - side)) {
        for y in (0..HEIGHT / side).map(|k| (k * side).min(height - side)) {
            let (from, to) = ends(x, y);
            // SAFETY: the square is inside the rectangle.
            unsafe { square(from, step, to) };
        }
    }
}

/// The same for a square whose rows have 16 bytes.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn square<T: Element>(from: *mut T, step: usize, to: *mut T) {
    use std::arch::x86_64::*;
    const { assert!(size_of::<T>() >= 4) };
    // SAFETY: the caller's contract, and every x86-64 has these instructions.
    unsafe {
        let load = |x: usize| _mm_loadu_ps(from.wrapping_add(x.wrapping_mul(step)).cast());
        let store = |y: usize, row| _mm_storeu_ps(to.add(y * WIDTH).cast(), row);
        let (mut a, mut b) = (load(0), load(1));
        if size_of::<T>() == 8 {
            (a, b) = (_mm_movelh_ps(a, b), _mm_movehl_ps(b, a));
        } else {
            let (mut c, mut d) = (load(2), load(3));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            store(2, c);
            store(3, d);
        }
        store(0, a);
        store(1, b);
    }
}
