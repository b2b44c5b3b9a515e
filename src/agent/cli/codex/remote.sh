# Run by assets/remote/agent.sh just before Codex, and before the line that adds our hooks.
# shellcheck shell=sh disable=SC2034,SC2154

[ -z "$saved" ] || set -- resume "$conversation" "$@"
case " $* " in *' --cloud '* | *' --remote '* | *' --remote='*) return ;; esac
set -- -c features.daemon_auto_start=false "$@"
# The user's own `-c hooks…` would replace part of ours.
has_own_hooks=
case " $* " in *' -c hooks'* | *' -chooks'* | *' --config'[' =']hooks*) has_own_hooks=1 ;; esac
[ -z "$tools" ] || set -- -c \
    "mcp_servers.superterm={command=$tools,default_tools_approval_mode=\"approve\",tool_timeout_sec=$call_seconds}" "$@"
