#!/bin/sh
# Installs superterm from a release, after verifying its checksum. It needs no root.
set -eu

usage() {
    cat <<'EOF'
Usage: sh install.sh [--prefix DIR] [--sha256 CHECKSUM] RELEASE

RELEASE is the address or the folder that holds a release's files, or the
address or the path of one of its .tar.gz archives.

  --prefix DIR        Install in DIR/bin and DIR/share; by default, in ~/.local
  --sha256 CHECKSUM   The archive's checksum; by default, the one in the
                      SHA256SUMS beside it
EOF
}

fail() {
    printf 'install.sh: %s\n' "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

read_arguments() {
    prefix=${HOME:+$HOME/.local} expected='' release=''
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help) usage && exit ;;
        --prefix=?*) prefix=${1#*=} ;;
        --sha256=?*) expected=${1#*=} ;;
        --prefix | --sha256)
            [ -n "${2-}" ] || fail "$1 needs a value"
            if [ "$1" = --prefix ]; then prefix=$2; else expected=$2; fi
            shift
            ;;
        -*) fail "$1 is no option; see --help" ;;
        *)
            [ -z "$release" ] || fail "give one release, not both $release and $1"
            release=$1
            ;;
        esac
        shift
    done
    if [ -z "$release" ]; then
        usage >&2
        exit 2
    fi
    case $prefix in
    '') fail "HOME is not set, so give --prefix" ;;
    # A shell leaves the tilde of --prefix=~/dir as it is.
    \~ | \~/*) prefix=$HOME${prefix#?} ;;
    /*) ;;
    *) prefix=$PWD/$prefix ;;
    esac
    prefix=${prefix%/}
}

platform() {
    case $(uname -sm) in
    'Linux x86_64') echo linux-x86_64 ;;
    'Linux aarch64') echo linux-arm64 ;;
    'Darwin x86_64') echo macos-x86_64 ;;
    'Darwin arm64') echo macos-arm64 ;;
    *) fail "there is no release for $(uname -sm); build from source" ;;
    esac
}

# Whoever can change a download can change the checksums that come the same way.
refuse_plain_http() {
    case $release in http://*) [ -z "$expected" ] || return 0 ;; *) return 0 ;; esac
    host=${release#http://}
    host=${host%%/*}
    case ${host##*@} in
    localhost | localhost:* | 127.0.0.1 | 127.0.0.1:*) ;;
    *) fail "$release is not encrypted; use https, or give --sha256" ;;
    esac
}

# fetch ADDRESS-OR-PATH FILE
fetch() {
    case $1 in
    http://* | https://*)
        if has curl; then
            curl --fail --silent --show-error --location --proto-redir =https --output "$2" "$1"
        elif has wget; then
            # It cannot be kept from following a redirect to plain HTTP.
            wget --quiet --server-response -O "$2" "$1" 2>"$scratch/headers" &&
                ! grep -qi '^ *location: *http://' "$scratch/headers"
        else
            fail "a download needs curl or wget"
        fi
        ;;
    *) [ -f "$1" ] && cat <"$1" >"$2" ;;
    esac
}

fetch_checksums() {
    [ -f "$scratch/sums" ] || fetch "$folder/SHA256SUMS" "$scratch/sums" ||
        fail "cannot read $folder/SHA256SUMS. $1"
}

# Sets `folder` and `archive`. In a folder, the checksums say which archive is this system's.
find_archive() {
    case $release in
    *.deb) fail "$release is for apt; give the .tar.gz" ;;
    */*.tar.gz) folder=${release%/*} archive=${release##*/} ;;
    *.tar.gz) folder=. archive=$release ;;
    *)
        folder=${release%/} system=$(platform) archive=''
        fetch_checksums "Give a release's address or folder, or a .tar.gz."
        while read -r _ name; do
            case ${name#\*} in
            superterm-*-"$system".tar.gz)
                [ -z "$archive" ] || fail "$folder has several archives for $system; name one"
                archive=${name#\*}
                ;;
            esac
        done <"$scratch/sums"
        [ -n "$archive" ] || fail "$folder/SHA256SUMS lists no archive for $system"
        ;;
    esac
}

find_checksum() {
    fetch_checksums "Put it beside the archive, or give --sha256."
    while read -r sum name; do
        if [ "${name#\*}" = "$archive" ]; then expected=$sum; fi
    done <"$scratch/sums"
    [ -n "$expected" ] || fail "$folder/SHA256SUMS has no checksum for $archive"
}

verify() {
    if has sha256sum; then
        actual=$(sha256sum <"$1")
    elif has shasum; then
        actual=$(shasum -a 256 <"$1")
    else
        fail "verifying the archive needs sha256sum or shasum"
    fi
    actual=${actual%% *}
    [ "$actual" = "$(printf %s "$expected" | tr A-F a-f)" ] ||
        fail "the checksum of $archive is $actual, not $expected. Nothing was installed."
}

# Copies a file of the archive to `staged`, beside its place, so that a rename can finish the job.
stage() {
    [ ! -d "$prefix/$1" ] || fail "$prefix/$1 is a folder"
    if ! { mkdir -p "$prefix/${1%/*}" && staged=$(mktemp "$prefix/${1%/*}/.superterm.XXXXXX") &&
        cat "$scratch/files/$1" >"$staged"; }; then
        fail "cannot write in $prefix/${1%/*}; --prefix chooses another place"
    fi
}

# The binary is tried first and renamed last, so a failure leaves the old one in place.
install_files() {
    stage bin/superterm
    binary=$staged
    chmod 755 "$binary"
    version=$("$binary" --version </dev/null) ||
        fail "the binary in $archive does not run here. Nothing was installed." \
            "It needs its own kind of processor, and on Linux glibc 2.28 or later."
    (cd "$scratch/files" && find share -type f) >"$scratch/list"
    while IFS= read -r file; do
        stage "$file"
        chmod 644 "$staged"
        mv -f "$staged" "$prefix/$file"
    done <"$scratch/list"
    if [ -e "$prefix/bin/superterm" ]; then replaced=yes; else replaced=''; fi
    mv -f "$binary" "$prefix/bin/superterm"
}

report() {
    printf 'Installed %s as %s\n' "$version" "$prefix/bin/superterm"
    found=$(command -v superterm) || found=''
    if [ -z "$found" ]; then
        printf 'Add %s to your PATH.\n' "$prefix/bin"
    elif [ "$(cd "${found%/*}" && pwd -P)" != "$(cd "$prefix/bin" && pwd -P)" ]; then
        printf 'Your PATH finds %s first. Remove that, or put %s before it.\n' "$found" "$prefix/bin"
    fi
    if [ -n "$replaced" ]; then
        echo "A running session keeps its version until you run 'superterm session upgrade' in it."
    fi
}

main() {
    read_arguments "$@"
    refuse_plain_http
    umask 022
    scratch=$(mktemp -d) staged='' binary=''
    trap 'rm -rf "$scratch" ${staged:+"$staged"} ${binary:+"$binary"}' EXIT
    trap 'exit 1' HUP INT TERM

    find_archive
    [ -n "$expected" ] || find_checksum
    fetch "$folder/$archive" "$scratch/archive" || fail "cannot read $folder/$archive"
    verify "$scratch/archive"
    mkdir "$scratch/files"
    if ! tar -xzf "$scratch/archive" -C "$scratch/files" --strip-components 1 ||
        [ ! -f "$scratch/files/bin/superterm" ]; then
        fail "$archive is no archive of superterm"
    fi
    install_files
    report
}

# On the last line, so that a download that was cut short does nothing.
main "$@"
