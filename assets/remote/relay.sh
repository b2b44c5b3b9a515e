# Sends the events of process $agent in pane $id, from number $next on, and passes on the answers.
# An event is a line with whether it was sent before and its size, and then its bytes.
# shellcheck shell=sh disable=SC2154

find_root
cd "$root/$id/agent-$agent" 2>/dev/null || fail gone "its agent was started without hooks"
# After a link that died unnoticed, the last relay still runs.
[ ! -p bell ] || echo stop 1<>bell
mkfifo "bell-$$" || fail failed "cannot write in $PWD"
exec 3<>"bell-$$"
mv -f "bell-$$" bell
say ready

(
    word=
    while [ "$word" != stop ]; do
        while [ -f "$next" ]; do
            read -r kind waiter <"$next"
            case $kind in
            approve | tool) [ -p "answer-$kind-$waiter" ] && kill -0 "$waiter" ;;
            esac || kind=over
            if [ "$kind" = over ]; then
                echo again 0
            else
                if [ -e "sent-$next" ]; then sent=again; else sent=first; fi
                : >"sent-$next"
                echo "$sent $(($(wc -c <"$next")))"
                cat "$next" || exit
            fi
            next=$((next + 1))
        done
        echo current
        read -r word <&3 || exit
    done
) </dev/null 2>/dev/null &

while read -r pipe text; do
    # On macOS, one write of over 8 KiB to a FIFO never wakes a reader that is Node.
    [ ! -p "$pipe" ] || printf '%s\n' "$text" | dd obs=4096 1<>"$pipe" 2>/dev/null &
done
echo stop >&3
