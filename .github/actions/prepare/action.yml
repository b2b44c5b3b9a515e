name: Prepare
description: Installs Rust and micromamba, and on Linux allows user namespaces

runs:
  using: composite
  steps:
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      shell: bash
    - uses: mamba-org/setup-micromamba@v3
      with:
        init-shell: none
    # Ubuntu 24.04 refuses them by default, and the tests make their hosts and roots with them.
    - if: runner.os == 'Linux'
      run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      shell: bash
