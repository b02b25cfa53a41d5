# For a tag such as v0.2.0: builds the archive and the wheel, tries the wheel, and attaches both to a GitHub release.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    # The wheel needs no newer glibc than that of the system it is built on, so this is the oldest that GitHub has.
    runs-on: ubuntu-22.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo test --workspace --locked
      - run: scripts/check-source-install
      - run: scripts/check-install
      - name: Build
        id: build
        run: |
          scripts/dist > built.txt
          echo "wheel=$(tail -1 built.txt)" >> "$GITHUB_OUTPUT"
          test "campaign ${GITHUB_REF_NAME#v}" = "$(target/release/campaign --version)"
      - name: Try the wheel, through the action
        uses: ./
        with:
          wheel: ${{ steps.build.outputs.wheel }}
          protocols: protocols/quickstart.json
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
