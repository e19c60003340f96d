//! The compile errors that users see. `TRYBUILD=overwrite` renews the expected text.

#[test]
fn wrong_code_gets_the_expected_messages() {
    // No message depends on NVRTC, which is slow.
    // SAFETY: this is the program's only test, so no other thread uses the environment.
    unsafe { std::env::set_var("STARPU_NVRTC", "none") };
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
