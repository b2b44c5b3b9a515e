# agent NAME WIRING PROGRAM [ARGUMENT…]: becomes an agent's CLI, with what it needs to tell its
# state from inside tmux.
# shellcheck shell=sh

name=$1 wiring=$2 program=$3 dir=$SUPERTERM_WIRING
shift 3
PATH=$(printf %s "$PATH" | tr : '\n' | grep -v /superterm-shims/ | paste -s -d : -)
if ! command -v -- "$program" >/dev/null; then
    echo "$program is not installed on this host" >&2
    exit 127
fi

if [ -t 1 ] && [ -z "${SUPERTERM_AGENT-}" ]; then
    export SUPERTERM_AGENT=$$
    state_file=
    # shellcheck source=/dev/null
    [ ! -f "$dir/$wiring.sh" ] || . "$dir/$wiring.sh"
    "$dir/tmux" -S "$dir/socket" set -g @agent "$$ $name" \; set -g @state_file "$state_file" \; \
        set -g @outcome idle
fi
exec "$program" "$@"
