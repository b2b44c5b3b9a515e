# Run by assets/remote/agent.sh just before Claude Code.
# shellcheck shell=sh disable=SC2034,SC2154

state_file=${CLAUDE_CONFIG_DIR:-$HOME/.claude}/sessions/$$.json
case " $* " in
*' --settings'*) set -- --plugin-dir "$dir/superterm-hooks" "$@" ;;
*) set -- --settings "$dir/superterm-hooks/hooks/hooks.json" "$@" ;;
esac
