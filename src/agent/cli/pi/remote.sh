# Run by assets/remote/agent.sh just before Pi.
# shellcheck shell=sh disable=SC2154

# By its path it is found even if a setting has moved Pi's sessions.
if [ -n "$saved" ]; then
    set -- --session "$home/$saved" "$@"
elif [ -n "$conversation" ]; then
    set -- --session-id "$conversation" "$@"
fi
export PI_PROGRAM_STATUS=1
case " $* " in *' --no-mcp '* | *' -ne '* | *' --no-extensions '*) tools= ;; esac
[ -z "$tools" ] || export SUPERTERM_EXTRAS="{\"command\":$tools,\"seconds\":$call_seconds}"
set -- -e "$dir/superterm.js" "$@"
