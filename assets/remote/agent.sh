# agent NAME WIRING PROGRAM [ARGUMENT…]: becomes an agent's CLI, with what it needs to tell its
# state and its conversation from inside tmux.
# shellcheck shell=sh disable=SC2034,SC2154,SC1090

name=$1 wiring=$2 program=$3 dir=$SUPERTERM_WIRING conversation=${SUPERTERM_RESUME-}
shift 3
unset SUPERTERM_RESUME
PATH=$(printf %s "$PATH" | tr : '\n' | grep -v /superterm-shims/ | paste -s -d : -)
if ! command -v -- "$program" >/dev/null; then
    echo "$program is not installed on this host" >&2
    exit 127
fi
[ -t 1 ] && [ -z "${SUPERTERM_AGENT-}" ] || exec "$program" "$@"

state_file='' known_program=''
if [ -f "$dir/$wiring-profile.sh" ]; then
    . "$dir/$wiring-profile.sh"
    known_program=${program##*/}
    # Only the first word is taken for a subcommand.
    is_first=1
    for word; do
        case $is_first$word in
        *' '*) ;;
        1* | 0-*) case " $batch " in *" $word "*) exec "$program" "$@" ;; esac ;;
        esac
        is_first=0
    done

    for earlier in "$dir"/agent-[0-9]*; do
        kill -0 "${earlier##*-}" 2>/dev/null || rm -rf "$earlier"
    done
    export SUPERTERM_AGENT=$$
    rm -rf "$dir/agent-$$"
    mkdir -m 700 "$dir/agent-$$"
    echo $$ >"$dir/agent-pid"
    moved_home=$(printenv "$home_variable")
    home=${moved_home:-$HOME/$home_default}
    case $("$dir/tmux" -S "$dir/socket" show -gqv @pid) in
    "$$" | "$PPID") starter=pane ;;
    *) starter=other ;;
    esac
    printf '%s\000' "$starter" "$home" "$moved_home" "$@" | "$dir/event" started

    saved=
    [ -z "$conversation" ] || saved=$(cd "$home" 2>/dev/null && list_files | head -n 1)
    # Our MCP server, as text for JSON and TOML.
    tools=
    [ ! -f "$dir/tools" ] || tools=\"$(printf %s "$dir/tools" | sed 's/[\\"]/\\&/g')\"
    . "$dir/$wiring.sh"
fi
export SUPERTERM_AGENT=$$
"$dir/tmux" -S "$dir/socket" set -g @agent "$$ $name" \; set -g @state_file "$state_file" \; \
    set -g @outcome idle \; set -g @program "$known_program"
exec "$program" "$@"
