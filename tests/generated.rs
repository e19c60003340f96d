//! Snapshots of the generated code. `INSTA_UPDATE=always cargo test --test generated` renews them.

use starpu::prelude::*;

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn weighted_sum(index: &[u32], x: &[f32], y: &mut [f32], total: &mut f32) {
    assert_eq!(index.len(), y.len());
    for i in parallel(0..y.len()) {
        let double = 2.0 * x[index[i] as usize];
        if double < 0.0 {
            continue;
        }
        y[i] = double;
        *total += double;
    }
}

#[test]
fn each_target_gets_readable_code() {
    for target in Target::ALL {
        insta::assert_snapshot!(target.name(), weighted_sum::codelet().source(target).unwrap());
    }
    insta::assert_snapshot!("report", weighted_sum::codelet().report());
}
