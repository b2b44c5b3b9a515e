name: Release

# A tag makes a draft release. A run by hand only builds and tests the files.
on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - run: dist/build
      - run: tests/release/run
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  cargo-install:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # Cargo fetches from this clone, which must not be shallow.
          fetch-depth: 0
      - uses: ./.github/actions/prepare
      - run: tests/release/run --cargo

  draft:
    if: github.event_name == 'push'
    needs: [test, build, cargo-install]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: built
      - name: Gather the files under one list of checksums
        run: |
          mkdir release
          find built -type f ! -name SHA256SUMS -exec cp {} release \;
          sort -u built/*/SHA256SUMS >release/SHA256SUMS
          cd release
          sha256sum --check SHA256SUMS
          # Fails unless the tag is the crate's version.
          ls "superterm-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" release/* --draft --verify-tag --title "$GITHUB_REF_NAME" --notes ''
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
