name: test
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-latest
    # The test command installs Debian's packages by name.
    container: rust:1.100-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      - run: .ci/run
