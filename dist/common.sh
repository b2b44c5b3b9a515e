# shellcheck shell=bash disable=SC2034 # The scripts that source this use the variables.
# What the scripts in dist/ and tests/release/run share.

oldest_glibc=2.28

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

case $(uname -sm) in
'Linux x86_64') os=linux arch=x86_64 debian_arch=amd64 conda_platform=linux-64 ;;
'Linux aarch64') os=linux arch=arm64 debian_arch=arm64 conda_platform=linux-aarch64 ;;
'Darwin x86_64') os=macos arch=x86_64 ;;
'Darwin arm64') os=macos arch=arm64 ;;
*) fail "there is no release for $(uname -sm)" ;;
esac

# from_conda NAME PACKAGE...   installs the packages, unless it has, and prints where
from_conda() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/superterm-dist/$1 conda
    shift
    if [[ $(cat "$prefix/pins" 2>/dev/null) != "$*" ]]; then
        conda=$(command -v micromamba || command -v mamba || command -v conda) ||
            fail "this needs $* from conda-forge: install micromamba, mamba or conda"
        rm -rf "$prefix"
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 ||
            fail "cannot install $*"
        echo "$*" >"$prefix/pins"
    fi
    echo "$prefix"
}
