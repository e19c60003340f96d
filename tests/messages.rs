//! The compile errors that users see. `TRYBUILD=overwrite` renews the expected text.

#[test]
fn wrong_code_gets_the_expected_messages() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
