# shellcheck shell=sh
# Looks for what a check needs, without running it. Each function fails as the check would, with a
# line that assets/checks.toml knows.

refuse() {
    printf '%s\n' "$2"
    exit "$1"
}

need_program() {
    case $1 in
    */*)
        [ -e "$1" ] || refuse 127 "sh: $1: not found"
        { [ -f "$1" ] && [ -x "$1" ]; } || refuse 126 "sh: $1: Permission denied"
        ;;
    *) command -v "$1" >/dev/null || refuse 127 "sh: $1: not found" ;;
    esac
}

need_file() {
    [ -e "$1" ] || refuse 2 "sh: 0: cannot open $1: No such file"
}

# The module, then the interpreter.
need_module() {
    "$2" -c 'import importlib.util as it, sys; sys.exit(0 if it.find_spec(sys.argv[1]) else 3)' "$1"
    [ $? != 3 ] || refuse 1 "python: No module named $1"
}

need_script() {
    folder=$PWD
    until [ -f "$folder/package.json" ]; do
        [ -n "$folder" ] || need_file package.json
        folder=${folder%/*}
    done
    grep -qF "\"$1\"" "$folder/package.json" || refuse 1 "Missing script: $1"
}

# Only where the file cannot have the rule by an include or a pattern.
need_target() {
    for file in GNUmakefile makefile Makefile; do
        [ -f "$file" ] && grep -qF -e "$1" -e include -e % -e .DEFAULT "$file" && return
    done
    for file in "$1" "$1".*; do
        [ -e "$file" ] && return
    done
    refuse 2 "make: *** No rule to make target '$1'.  Stop."
}
