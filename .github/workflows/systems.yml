# What `.ci/run` cannot do on Linux: the tests on macOS, and an audit on Windows.
name: systems
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo test --workspace --locked
      - run: cargo run --locked -- run protocols/quickstart.json --out made-on-macos
      - run: cargo run --locked -- pack made-on-macos --output macos.zip
      - uses: actions/upload-artifact@v4
        with:
          name: made-on-macos
          path: macos.zip

  elsewhere:
    needs: macos
    strategy:
      matrix:
        system: [ubuntu-24.04, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - uses: actions/download-artifact@v5
        with:
          name: made-on-macos
      - run: cargo run --locked -- verify macos.zip --strict
