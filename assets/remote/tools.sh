#!/bin/sh
# Our MCP server on a host. Each message becomes an event, and superterm answers it.

dir=${0%/*}
export SUPERTERM_AGENT="${SUPERTERM_AGENT:-$(cat "$dir/agent-pid")}"
while IFS= read -r message; do
    printf '%s\n' "$message" | "$dir/event" tool &
done
for waiting in "$dir/agent-$SUPERTERM_AGENT"/answer-tool-*; do
    [ ! -p "$waiting" ] || echo 1<>"$waiting"
done
