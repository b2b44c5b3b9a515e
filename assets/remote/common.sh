# Comes before every script that runs on a host. A script states facts with `say`, and ends that
# part with `say ready` or with `fail`.
# shellcheck shell=sh disable=SC2034,SC3067

say() {
    printf '%s\000' "$@" | LC_ALL=C command -p tr '\n' '\001'
    echo
}

fail() {
    say "$@"
    exit 1
}

put() {
    [ -e "$1" ] && return
    case $1 in */*) mkdir -p "${1%/*}" ;; esac
    printf %s "$2" >"$1" && chmod 700 "$1"
}

# Sets $root, the only place where anything is written.
find_root() {
    root=${TMUX_TMPDIR:-/tmp}/superterm-host-$(id -u)
    mkdir -m 700 "$root" 2>/dev/null
    [ -d "$root" ] && [ ! -h "$root" ] && [ -O "$root" ] && chmod 700 "$root" && return
    fail failed "$root cannot be made, or belongs to somebody else"
}

# Takes on the environment of the user's login shell. It runs apart, so nothing that it prints or
# reads matters. An interactive one comes first, because version managers need that.
login_environment() {
    # The scripts' own variables, which a profile must not replace.
    own='root dir id owner directory about create is_shell history cols rows key program'
    own="$own conversation home_variable home_default home_files log_folder log_record"
    for flags in -lic -lc -ic; do
        SUPERTERM_ENV=$root/env.$$ "${SHELL:-/bin/sh}" "$flags" \
            "exec /bin/sh -c 'umask 77; unset $own; export -p >\"\$SUPERTERM_ENV\"'" \
            </dev/null >/dev/null 2>&1
        [ -s "$root/env.$$" ] && break
    done
    exports=$(cat "$root/env.$$" 2>/dev/null)
    rm -f "$root/env.$$"
    command eval "$exports" 2>/dev/null
    unset SUPERTERM_ENV
}

enter() {
    # shellcheck disable=SC2088
    case $1 in
    '~' | '~/'*) set -- "$HOME${1#?}" ;;
    /*) ;;
    *) fail no-directory "$1" ;;
    esac
    cd -P -- "$1" 2>/dev/null || fail no-directory "$1"
}

# Sets $version, if the program $1 is a tmux that will do.
check_tmux() {
    [ -n "$1" ] || fail no-tmux "the login shell finds none"
    version=$("$1" -V 2>&1) || fail no-tmux "$version"
    case $version in
    'tmux '[0-2].* | 'tmux 3.'[01] | 'tmux 3.'[01][!0-9]*) fail old-tmux "the host has $version" ;;
    esac
}

# Talks to the tmux of the pane whose directory is $dir.
ctl() {
    "${dir:?}/tmux" -u -S "$dir/socket" "$@" 2>/dev/null </dev/null
}
