# Ends pane $id's program and its tmux, unless somebody other than $owner has adopted it.
# shellcheck shell=sh disable=SC2154

find_root
dir=$root/$id
if ! ctl has-session; then
    rm -rf "$dir"
elif [ "$(ctl show -gqv @owner)" = "$owner" ]; then
    program=$(ctl display -p '#{?#{==:#{@status},},#{@pid},}')
    [ -n "$program" ] && kill -HUP "$program"
    ctl kill-server
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
        case $(ps -o stat= -p "${program:-0}") in '' | *Z*) program= && break ;; esac
        sleep 0.1
    done 2>/dev/null
    [ -n "$program" ] && kill -9 "$program"
    rm -rf "$dir"
fi
say ready
