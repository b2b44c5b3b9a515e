# A session's log and state, and what the log refers to.
# shellcheck shell=sh disable=SC2154

set -- sessions/*/"$conversation"
[ -f "$1/agents/main/wire.jsonl" ] || exit 0
for file in "$1/agents/main/wire.jsonl" "$1/state.json" "$1"/agents/main/blobs/*; do
    [ ! -f "$file" ] || printf '%s\n' "$file"
done
