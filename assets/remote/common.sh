# Comes before every script that runs on a host. A script states facts with `say`, and ends that
# part with `say ready` or with `fail`.
# shellcheck shell=sh disable=SC2016,SC2034,SC3067

say() {
    case $* in
    *'
'*) printf '%s\000' "$@" | LC_ALL=C command -p tr '\n' '\001' ;;
    *) printf '%s\000' "$@" ;;
    esac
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
    own="$own remote_command stored most shell dump stand_ins earlier_path"
    shell=${SHELL:-/bin/sh}
    dump="/bin/sh -c 'umask 77; unset $own TMUX SUPERTERM_DUMP; export -p >\"\$SUPERTERM_ENV\"'"
    take_environment "$shell" -l -i -c "exec $dump" && return

    # Its files have started a multiplexer in its place, or it does not take those options. So the
    # rest comes from a shell that is not interactive, from one whose multiplexer is a stand-in, and
    # from one that believes it is inside tmux already.
    stand_ins=$root/stand-ins.$$
    for stand_in in tmux screen zellij byobu; do
        put "$stand_ins/$stand_in" '#!/bin/sh
exec /bin/sh -c "$SUPERTERM_DUMP"'
    done
    add_environment "$shell" -l
    add_environment "PATH=$stand_ins:$PATH" "$shell" -i -c "exec $dump"
    add_environment TMUX=/dev/null/none,0,0 "$shell" -l -i -c "exec $dump"
    rm -rf "$stand_ins"
    PATH=$(printf %s "$PATH" | tr : '\n' | grep -vxF "$stand_ins" | awk '!seen[$0]++' | paste -s -d : -)
}

# Runs a shell, and takes on the environment that $dump finds there. If the shell's files start
# another shell in its place, that one reads the same order from its input.
take_environment() {
    printf '%s\n' "$dump" \
        'test -n "$FISH_VERSION" && fish -i -c "$SUPERTERM_DUMP"' \
        'test -n "$ZSH_VERSION" && zsh -i -c "$SUPERTERM_DUMP"' |
        SUPERTERM_DUMP=$dump SUPERTERM_ENV=$root/env.$$ /usr/bin/env "$@" >/dev/null 2>&1
    exports=$(cat "$root/env.$$" 2>/dev/null)
    rm -f "$root/env.$$"
    command eval "$exports" 2>/dev/null
    unset SUPERTERM_ENV
    [ -n "$exports" ]
}

add_environment() {
    earlier_path=$PATH
    take_environment "$@"
    PATH=$PATH:$earlier_path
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

# What tmux makes of a format. Version 3.4 puts a backslash before a `$` that could begin a variable.
ctl_text() {
    ctl display -p "\$a$1" | LC_ALL=C awk '
        NR == 1 { is_escaped = sub(/^\\/, ""); $0 = substr($0, 3) }
        {
            while (is_escaped && match($0, /\\\$[A-Za-z_{]/)) {
                printf "%s", substr($0, 1, RSTART - 1)
                $0 = substr($0, RSTART + 1)
            }
            print
        }'
}
