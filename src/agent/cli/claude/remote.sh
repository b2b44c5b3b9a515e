# Run by assets/remote/agent.sh just before Claude Code.
# shellcheck shell=sh disable=SC2034,SC2154

state_file=$home/sessions/$$.json
[ -z "$saved" ] || set -- --resume "$conversation" "$@"
# Where one of these exists, Claude Code takes no other MCP server.
for managed in /etc/claude-code '/Library/Application Support/ClaudeCode'; do
    [ ! -e "$managed/managed-mcp.json" ] || tools=
done
case " $* " in *' --strict-mcp-config '* | *' --safe-mode '* | *' --cloud'*) tools= ;; esac
[ -z "$tools" ] || set -- --allowedTools=mcp__superterm \
    "--mcp-config={\"mcpServers\":{\"superterm\":{\"command\":$tools,\"alwaysLoad\":true}}}" "$@"
case " $* " in
*' --settings'*) set -- --plugin-dir "$dir/superterm-hooks" "$@" ;;
*) set -- --settings "$dir/superterm-hooks/hooks/hooks.json" "$@" ;;
esac
