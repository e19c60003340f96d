//! Operations on vectors.

use starpu_core::{Scalar, parallel};
use starpu_macros::codelet;

/// `y += alpha x`
#[codelet]
pub fn axpy<T: Scalar>(alpha: T, x: &[T], y: &mut [T]) {
    assert!(x.len() == y.len(), "x has {} elements and y has {}", x.len(), y.len());
    for i in parallel(0..y.len()) {
        y[i] += alpha * x[i];
    }
}

/// `x *= alpha`
#[codelet]
pub fn scal<T: Scalar>(alpha: T, x: &mut [T]) {
    for i in parallel(0..x.len()) {
        x[i] *= alpha;
    }
}

/// The sum of `conj(x[i]) y[i]`.
#[codelet]
pub fn dot<T: Scalar>(x: &[T], y: &[T], result: &mut T) {
    assert!(x.len() == y.len(), "x has {} elements and y has {}", x.len(), y.len());
    let mut sum = T::ZERO;
    for i in parallel(0..y.len()) {
        sum += x[i].conj() * y[i];
    }
    *result = sum;
}

/// The Euclidean norm. It is summed in `f64`, and no square overflows or underflows.
#[codelet]
pub fn nrm2<T: Scalar>(x: &[T], result: &mut T) {
    // 2^600 and 2^450. The very large and the very small are scaled, and summed apart from the rest.
    const SCALE: f64 = 4.149515568880993e180;
    const EDGE: f64 = 2.9073548971824276e135;
    let (mut small, mut middle, mut large) = (0.0, 0.0, 0.0);
    for i in parallel(0..x.len()) {
        let (re, im) = (x[i].real(), x[i].imag());
        let size = re.abs().max(im.abs());
        let factor = if size > EDGE {
            1.0 / SCALE
        } else if size < 1.0 / EDGE {
            SCALE
        } else {
            1.0
        };
        let square = (re * factor) * (re * factor) + (im * factor) * (im * factor);
        small += if factor > 1.0 { square } else { 0.0 };
        middle += if factor == 1.0 { square } else { 0.0 };
        large += if factor < 1.0 { square } else { 0.0 };
    }
    *result = T::from_f64(if large != 0.0 {
        (large + middle / SCALE / SCALE + small * 0.0).sqrt() * SCALE
    } else if middle != 0.0 {
        (middle + small / SCALE / SCALE).sqrt()
    } else {
        small.sqrt() / SCALE
    });
}
