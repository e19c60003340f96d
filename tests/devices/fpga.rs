//! Eligibility and prebuilt images, on an FPGA.

use starpu::prelude::*;

use crate::common::devices;

mod old {
    #[starpu::codelet(target = "fpga")]
    pub fn step(x: &mut [i32]) {
        x[0] += 1;
    }
}

#[codelet(target = "fpga")]
fn step(x: &mut [i32]) {
    x[0] += 2;
}

#[codelet(target = "cpu,fpga")]
fn halve(x: &mut [f32]) {
    x[0] /= x[1];
}

#[test]
fn an_image_is_chosen_by_the_devices_name_and_checked_against_the_source() {
    let folder = tempfile::tempdir().unwrap();
    let source = std::fs::read_to_string(step::codelet().export_fpga_source(&folder).unwrap()).unwrap();
    assert!(source.contains("max_global_work_dim(0)"));
    for _ in devices().filter(|target| *target == Target::Fpga) {
        let run = |pattern: &str| {
            let rt = Runtime::builder().fpga_images(pattern, folder.path()).build()?;
            let x = rt.register(vec![0]);
            rt.submit(step::task(&x)).and_then(|_| x.into_inner())
        };
        assert_eq!(run("another board").unwrap(), [2]);
        assert!(run("*FPGA*").unwrap_err().to_string().contains("step.aocx"));
        Runtime::new().unwrap().save_fpga_image(old::step::codelet(), &folder).unwrap();
        assert!(run("*FPGA*").unwrap_err().to_string().contains("another version of the codelet"));
        Runtime::new().unwrap().save_fpga_image(step::codelet(), &folder).unwrap();
        assert_eq!(run("*FPGA*").unwrap(), [2]);
    }
}

#[test]
fn a_device_that_would_round_differently_is_not_eligible() {
    for target in devices().filter(|target| *target == Target::Fpga) {
        let rt = Runtime::new().unwrap();
        let error = rt.submit(halve::task(&rt.register(vec![1.0, 2.0])).on(target)).unwrap_err();
        assert!(error.to_string().contains("has no correctly rounded f32 division"), "{error}");
    }
}
