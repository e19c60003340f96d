//! The microkernel: one tile of the product, summed in registers.

use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};

use starpu_core::Scalar;

use super::vector::Vector;

const LINE: usize = 64;
/// Steps along the inner dimension between two turns at prefetching.
pub const STRIDE: usize = 8;

pub type Kernel<R> = unsafe fn(&Tile<R>, &mut Ahead);

/// `C = alpha A B + beta C` on one tile. The columns of `A` are loaded as vectors, and `B` is broadcast.
pub struct Tile<R> {
    pub depth: usize,
    pub a: *const R,
    pub a_across: usize,
    /// Where to leave a packed copy of `A` for the tiles that follow. Null if `A` is that copy, of whole vectors.
    pub copy: *mut R,
    pub b: *const R,
    pub b_down: usize,
    pub b_across: usize,
    pub c: *mut R,
    pub ldc: usize,
    /// Whether `C` is unlikely to be in a cache.
    pub is_cold: bool,
    /// The rows in the last vector.
    pub last: usize,
    pub alpha: R,
    pub beta: R,
}

/// Memory that is needed next. The kernel prefetches it in address order, a little at a time, so that the memory and
/// the multipliers work at once.
#[derive(Default)]
pub struct Ahead {
    at: usize,
    end: usize,
    /// The bytes in a run, and those from the start of one to the next.
    run: usize,
    pitch: usize,
    runs_left: usize,
    lines_a_turn: usize,
}

impl Ahead {
    /// Spreads `runs` runs of `length` elements, which start `pitch` apart, over so many turns.
    pub fn new<T>(start: *const T, length: usize, pitch: usize, runs: usize, turns: usize) -> Self {
        if length == 0 || runs == 0 {
            return Self::default();
        }
        let (length, runs) = if length == pitch { (length * runs, 1) } else { (length, runs) };
        let (run, pitch) = (length * size_of::<T>(), pitch * size_of::<T>());
        let lines_a_turn = ((run / LINE + 1) * runs).div_ceil(turns);
        Self { at: start.addr() & !(LINE - 1), end: start.addr() + run, run, pitch, runs_left: runs - 1, lines_a_turn }
    }

    #[inline(always)]
    fn turn(&mut self) {
        let mut at = self.at;
        for _ in 0..self.lines_a_turn {
            if at >= self.end {
                if self.runs_left == 0 {
                    self.lines_a_turn = 0;
                    break;
                }
                (self.end, self.runs_left) = (self.end + self.pitch, self.runs_left - 1);
                at = (self.end - self.run) & !(LINE - 1);
            }
            // SAFETY: a prefetch has no effect that a program can see.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(at)) };
            at += LINE;
        }
        self.at = at;
    }
}

/// The kernel for `HEIGHT` vectors by `WIDTH` columns.
///
/// # Safety
/// The processor has `V`, and the tile's pointers are valid for that shape.
#[expect(clippy::needless_range_loop, reason = "constant indices keep the arrays in registers")]
pub unsafe fn kernel<V: Vector, const HEIGHT: usize, const WIDTH: usize>(tile: &Tile<V::Real>, ahead: &mut Ahead) {
    // SAFETY: the caller's contract. The mask keeps the last vector within the tile.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let Tile { depth, mut a, a_across, mut copy, b, b_down, b_across, c, ldc, last, .. } = *tile;
                for j in (0..WIDTH).take_while(|_| tile.is_cold) {
                    for line in 0..=HEIGHT * size_of::<V>() / LINE {
                        _mm_prefetch::<_MM_HINT_T0>(c.add(j * ldc).cast::<i8>().wrapping_add(line * LINE));
                    }
                }

                let (zero, mask) = (V::splat(V::Real::ZERO), V::mask(last));
                let (mut sums, mut row) = ([[zero; HEIGHT]; WIDTH], 0);
                // Left to itself, the compiler finds each column from the one before, in a chain that outlasts the multiplications.
                let columns: [_; WIDTH] = std::hint::black_box(std::array::from_fn(|j| b.add(j * b_across)));
                macro_rules! multiply {
                    ($column:ident[$i:ident] = $load:expr) => {
                        let mut left = depth;
                        while left > 0 {
                            ahead.turn();
                            let steps = left.min(STRIDE);
                            left -= steps;
                            for _ in 0..steps {
                                let mut $column = [zero; HEIGHT];
                                for $i in 0..HEIGHT {
                                    $column[$i] = $load;
                                }
                                for j in 0..WIDTH {
                                    let factor = V::splat(*columns[j].add(row));
                                    for i in 0..HEIGHT {
                                        sums[j][i] = $column[i].mul_add(factor, sums[j][i]);
                                    }
                                }
                                (a, row) = (a.wrapping_add(a_across), row + b_down);
                            }
                        }
                    };
                }
                if copy.is_null() {
                    multiply!(column[i] = V::load(a.add(i * V::LANES)));
                } else {
                    multiply!(
                        column[i] = {
                            let from = a.add(i * V::LANES);
                            let loaded = if i + 1 == HEIGHT { V::load_some(from, mask) } else { V::load(from) };
                            loaded.store(copy);
                            copy = copy.add(V::LANES);
                            loaded
                        }
                    );
                }

                let (alpha, beta, reads) = (V::splat(tile.alpha), V::splat(tile.beta), tile.beta != V::Real::ZERO);
                for j in 0..WIDTH {
                    for i in 0..HEIGHT {
                        let (to, is_part) = (c.add(i * V::LANES + j * ldc), i + 1 == HEIGHT && last < V::LANES);
                        let mut result = sums[j][i].mul(alpha);
                        if reads {
                            result = if is_part { V::load_some(to, mask) } else { V::load(to) }.mul_add(beta, result);
                        }
                        if is_part { result.store_some(to, mask) } else { result.store(to) }
                    }
                }
            },
        );
    }
}
