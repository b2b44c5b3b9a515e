#!/bin/sh
# event KIND: leaves its input for superterm as the agent's next event, whether or not a link is up.
# An approval and a message to our MCP server then wait for an answer, and print it.

dir=${0%/*}
cd "$dir/agent-${SUPERTERM_AGENT:-$(cat "$dir/agent-pid")}" 2>/dev/null || exit 0
umask 077
answer=
case $1 in approve | tool) answer=answer-$1-$$ ;; esac
if [ -n "$answer" ]; then
    mkfifo "$answer" || exit 0
    exec 3<>"$answer"
fi

{ echo "$1 $$" && cat; } >"draft-$$" || exit 0
number=$(cat latest 2>/dev/null)
# Only one process can make a link of a given name.
until ln "draft-$$" "$((number += 1))" 2>/dev/null; do
    [ -e "$number" ] || exit 0
done
echo "$number" >latest
rm -f "draft-$$"
[ ! -p bell ] || echo 1<>bell

[ -n "$answer" ] || exit 0
read -r text <&3
rm -f "$answer"
[ -n "$text" ] || exit 0
# Answers to calls that overlap must not be mixed.
tries=0
until mkdir "printing-$PPID" 2>/dev/null || [ $((tries += 1)) -gt 100 ]; do
    sleep 0.1
done
printf '%s\n' "$text"
rmdir "printing-$PPID" 2>/dev/null
exit 0
