# List the recipes.
default:
    @just --list

# Run the tests that need only Rust.
test:
    cargo test --workspace

# Run everything that CI runs. It installs what it needs.
ci:
    bash .ci/run

# Check every way of installing, from source too, with the release build.
installs:
    scripts/check-install
    scripts/check-source-install

# Check that programs written against the libraries' last release still build. Needs cargo-semver-checks.
api:
    CARGO_BUILD_BUILD_DIR="$PWD/target/api" cargo semver-checks --workspace --exclude campaign-course --exclude campaign-schema --exclude campaign-serve --exclude campaign-generate --baseline-rev 6dfdbb3 --release-type minor

# Write docs/protocol.schema.json anew.
schema:
    cargo run --quiet -- schema > docs/protocol.schema.json

# Measure campaign beside its peers. Needs cc, binutils, GNU time, openssl, rg and 15 GB of disk.
bench *groups:
    cargo build --release --locked --bin campaign
    bash -c 'source scripts/venv.sh && venv bench mcp-assert==0.12.3 mcp==1.30.0'
    bash -c 'source scripts/venv.sh && venv inspect inspect-ai==0.3.298 openai==3.76.1 mcp==2.4.1'
    bash -c 'source scripts/venv.sh && venv fuzzers mcp-runtime-check==0.10.1 mcp-fuzzer==0.7.0'
    python3 scripts/bench/bench.py {{ groups }}

# Run clippy for macOS and Windows. Needs micromamba.
platforms:
    scripts/check-platforms

# Build a release archive and a wheel in dist/. Needs Python.
dist:
    scripts/dist
