# Run by assets/remote/agent.sh just before Kimi.
# shellcheck shell=sh disable=SC2154

[ -z "$saved" ] || set -- --session "$conversation" "$@"
export NODE_OPTIONS="${NODE_OPTIONS-} --require \"$dir/kimi.cjs\""
[ -z "$tools" ] || export SUPERTERM_EXTRAS="{\"command\":$tools,\"seconds\":$call_seconds}"
