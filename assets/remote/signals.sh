# Reads a pane's output from one attach to the next, and keeps what tmux does not: keyboard and
# paste modes, the cursor's shape, and program status. At the end of its input it leaves them in
# @signals as turn $2, having gone on from turn $1. Nothing is written to disk.
# shellcheck shell=sh

export LC_ALL=C
dir=$SUPERTERM_WIRING

tries=0
while before=$("$dir/tmux" -S "$dir/socket" show -gqv @signals </dev/null) &&
    [ "${before%%|*}" != "$1" ] && [ $((tries += 1)) -le 30 ]; do
    sleep 0.1
done

# One line for each escape sequence.
kept=$({
    printf '%s\n ' "$before" | tr '|' '\n'
    tr '\000\007\n\033' '   \n' | cut -c 1-1000
} | awk '
    BEGIN { alt = 0 }
    /^c/ { split("", mode); depth[0] = depth[1] = alt = 0 }
    /^\[\?[0-9;]+[hl]/ {
        match($0, /[hl]/)
        action = substr($0, RSTART, 1)
        count = split(substr($0, 3, RSTART - 3), numbers, ";")
        for (i = 1; i <= count; i++) {
            if (numbers[i] ~ /^(1004|1007|2004|2031)$/) mode[numbers[i]] = "[?" numbers[i] action
            if (numbers[i] ~ /^(47|1047|1049)$/) alt = (action == "h")
        }
    }
    match($0, /^\[>4(;[0-9])?m/) { mode["keys"] = substr($0, 1, RLENGTH) }
    match($0, /^\[[0-9]? q/) { mode["cursor"] = substr($0, 1, RLENGTH) }
    /^\[>[0-9]*u/ && depth[alt] < 16 { kitty[alt, ++depth[alt]] = int(substr($0, 3)) }
    /^\[=[0-9]+(;1)?u/ { if (!depth[alt]) depth[alt] = 1; kitty[alt, depth[alt]] = int(substr($0, 3)) }
    /^\[<[0-9]*u/ {
        count = int(substr($0, 3))
        depth[alt] -= count ? count : 1
        if (depth[alt] < 0) depth[alt] = 0
    }
    match($0, "^]7501;[a-z][A-Za-z0-9=:+/._-]*") {
        report = substr($0, 1, RLENGTH)
        id = match(report, /[;:]id=[^:]*/) ? substr(report, RSTART + 1, RLENGTH - 1) : ""
        if (id == "" && report ~ /state=clear/) reports = 0
        count = 0
        for (i = 1; i <= reports; i++) {
            if (ids[i] == id || (i == 1 && reports == 8)) continue
            ids[++count] = ids[i]
            status[count] = status[i]
        }
        reports = count + 1
        ids[reports] = id
        status[reports] = report
    }
    END {
        for (name in mode) printf "|%s", mode[name]
        for (i = 1; i <= reports; i++) printf "|%s", status[i]
        for (i = 1; i <= depth[0]; i++) printf "|[>%du", kitty[0, i]
        if (alt) printf "|[?1049h"
        for (i = 1; alt && i <= depth[1]; i++) printf "|[>%du", kitty[1, i]
    }
')
exec "$dir/tmux" -S "$dir/socket" set -g @signals "$2$kept|"
