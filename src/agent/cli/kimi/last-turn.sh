# The records of the last turn that the user began in Kimi's $session, once that has ended.
# shellcheck shell=sh disable=SC2154

tries=0
while [ $((tries += 1)) -le 50 ]; do
    turn=$(cat "$home"/sessions/*/"$session"/agents/main/wire.jsonl | LC_ALL=C awk '
        /"type":"turn.prompt"/ && /"kind":"user"/ {
            turn = "{\"type\":\"turn.prompt\",\"origin\":{\"kind\":\"user\"}}"
            ended = 0
        }
        /"type":"(usage.record|turn.ended)"/ { turn = turn "\n" $0 }
        /"type":"turn.ended"/ { ended = 1 }
        END { if (ended) print turn }
    ')
    [ -n "$turn" ] && break
    sleep 0.1
done
say "$turn"
say ready
