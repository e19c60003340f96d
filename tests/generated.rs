//! Snapshots of the generated code. `INSTA_UPDATE=always cargo test --test generated` renews them.

#[path = "common/mod.rs"]
mod common;
#[path = "../benches/common/loops.rs"]
mod loops;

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

#[test]
fn plain_loops_have_no_checks_and_no_local_memory_in_their_ptx() {
    for codelet in [loops::axpy::codelet(), loops::stencil::codelet(), loops::product::codelet()] {
        let Some(ptx) = codelet.ptx() else { return common::skip("the PTX", "the build did not find NVRTC") };
        // The first kernel is the one that runs when the launch check passes. A failed check claims the status slot.
        let fast = ptx.split(".entry").nth(1).unwrap();
        assert!(fast.contains("_kernel0") && fast.contains("ld.global.nc.f32"), "{fast}");
        assert!(!fast.contains("atom.") && !fast.contains(".local"), "{fast}");
    }
}

#[test]
fn light_loops_load_four_at_once_or_index_in_32_bits() {
    let Some(ptx) = loops::axpy::codelet().ptx() else {
        return common::skip("the PTX", "the build did not find NVRTC");
    };
    assert!(ptx.contains("ld.global.nc.v4.") && ptx.contains("st.global.v4."), "{ptx}");
    let ptx = loops::stencil::codelet().ptx().unwrap();
    assert!(ptx.split(".entry").nth(1).unwrap().matches("mul.wide.u32").count() >= 5, "{ptx}");
}
