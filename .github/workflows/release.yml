# For a tag such as v0.2.0: builds an archive and a wheel for each system, tries the wheel, and makes a GitHub release.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo test --workspace --locked
      - run: scripts/check-source-install
        if: matrix.system == 'ubuntu-24.04'
      - run: scripts/check-install
      - name: Build
        id: build
        run: |
          scripts/dist > built.txt
          echo "wheel=$(tail -1 built.txt)" >> "$GITHUB_OUTPUT"
          test "campaign ${GITHUB_REF_NAME#v}" = "$("target/$(rustc --print host-tuple)/release/campaign" --version)"
      - name: Try the wheel, through the action
        uses: ./
        with:
          wheel: ${{ steps.build.outputs.wheel }}
          protocols: protocols/quickstart.json
          artifact-name: evidence-${{ matrix.system }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.system }}
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
