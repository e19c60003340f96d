//! Operations on vectors.

use starpu::kernels::{axpy, dot, nrm2, scal};
use starpu::prelude::*;

use crate::common::*;

#[test]
fn vectors_are_scaled_added_and_multiplied() {
    let (i, x) = (Complex::new(0.0, 1.0), vec![Complex::new(1.0f32, 2.0); 300]);
    assert_eq!(agree!(scal(val i, mut x)).0[299], Complex::new(-2.0, 1.0));
    assert_eq!(agree!(axpy(val i, ref x, mut x)).0[299], Complex::new(-1.0, 3.0));
    assert_eq!(agree!(dot(ref x, ref vec![i; 300], mut One(i))).0.0, Complex::new(600.0, 300.0));
    fails!(["x has 300 elements and y has 1"] axpy(val i, ref x, mut vec![i]));
    fails!(["x has 300 elements and y has 1"] dot(ref x, ref vec![i], mut One(i)));
}

#[test]
fn a_norm_neither_overflows_nor_underflows() {
    for scale in [1.0, 2f64.powi(1000), 2f64.powi(-1060), 2f64.powi(448), 2f64.powi(-452), 0.0] {
        assert_eq!(agree!(nrm2(ref vec![3.0 * scale, -4.0 * scale], mut One(1.0))).0.0, 5.0 * scale);
    }
    assert_eq!(agree!(nrm2(ref vec![Complex::new(3e30f32, 0.0)], mut One(Complex::new(1.0f32, 1.0)))).0.0, 3e30.into());
    for other in [1.0, 1e300, 0.0, 1e-300] {
        assert!(agree!(nrm2(ref vec![other, f64::NAN], mut One(1.0))).0.0.is_nan());
        assert_eq!(agree!(nrm2(ref vec![other, f64::NEG_INFINITY], mut One(1.0))).0.0, f64::INFINITY);
    }
}
