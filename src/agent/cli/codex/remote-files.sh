# A thread's log, and those of the threads that it goes on from.
# shellcheck shell=sh disable=SC2154

thread=$conversation parts=0
while [ $((parts += 1)) -le 64 ]; do
    set -- sessions/*/*/*/*-"$thread".jsonl archived_sessions/*-"$thread".jsonl
    [ -f "$1" ] || shift
    [ -f "$1" ] || break
    printf '%s\n' "$1"
    thread=$(head -n 1 "$1" | sed -n 's/.*"history_base":{[^}]*"thread_id":"\([0-9a-f-]*\)".*/\1/p')
done
