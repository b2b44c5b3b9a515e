# Run by assets/remote/agent.sh just before Claude Code.
# shellcheck shell=sh disable=SC2034,SC2154

state_file=$home/sessions/$$.json
[ -z "$saved" ] || set -- --resume "$conversation" "$@"
# An organisation can forbid other MCP servers, or both them and plugins. Claude Code would then exit.
sideloads=yes
for managed in /etc/claude-code '/Library/Application Support/ClaudeCode'; do
    [ ! -e "$managed/managed-mcp.json" ] || tools=
    if grep -qs '"disableSideloadFlags" *: *true' "$managed/managed-settings.json" \
        "$managed"/managed-settings.d/*.json "$home/remote-settings.json"; then
        tools='' sideloads=''
    fi
done
case " $* " in *' --strict-mcp-config '* | *' --safe-mode '* | *' --cloud'*) tools= ;; esac
[ -z "$tools" ] || set -- --allowedTools=mcp__superterm \
    "--mcp-config={\"mcpServers\":{\"superterm\":{\"command\":$tools,\"alwaysLoad\":true}}}" "$@"
case " $* " in
*' --settings'*) [ -z "$sideloads" ] || set -- --plugin-dir "$dir/superterm-hooks" "$@" ;;
*) set -- --settings "$dir/superterm-hooks/hooks/hooks.json" "$@" ;;
esac
