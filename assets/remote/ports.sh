# Leaves in @ports the TCP ports on which process $1, or one that it started, takes connections
# to loopback.
# shellcheck shell=sh

export LC_ALL=C
dir=$SUPERTERM_WIRING
# Linux and macOS choose a port from here on for a program that asks for any.
first_chosen_port=32768

# From lines of a process, its parent, its session and its name, gives the process and its name.
# A process that was left behind has only its session to show where it belongs.
family() {
    awk -v top="$1" '
        { parent[$1] = $2; session[$1] = $3; name[$1] = $4 }
        END {
            for (pid in parent) {
                up = pid
                for (depth = 0; up in parent && depth < 64; depth++) {
                    if (up == top || session[up] == top) { print pid, name[pid]; break }
                    up = parent[up]
                }
            }
        }'
}

# Each of these two takes processes on its input.
from_proc() {
    pids=$(cat) && [ -n "$pids" ] || return 0
    {
        echo "$pids" | sed 's|.*|/proc/&/fd|' | xargs ls -l
        cat /proc/net/tcp /proc/net/tcp6
    } | awk '
        $NF ~ /^socket:/ { gsub(/[^0-9]/, "", $NF); own[$NF] = 1 }
        $4 == "0A" && $10 in own && $2 ~ /^(0+|0+01000000|(0+FFFF0000)?0100007F):/ {
            port = 0
            for (at = length($2) - 3; at <= length($2); at++)
                port = port * 16 + index("0123456789ABCDEF", substr($2, at, 1)) - 1
            print port
        }'
}

from_lsof() {
    pids=$(paste -s -d , -) && [ -n "$pids" ] || return 0
    PATH=$PATH:/usr/sbin lsof -nP -a -p "$pids" -iTCP -sTCP:LISTEN -Fn |
        sed -E -n 's/^n(\*|127\.0\.0\.1|\[::1\])://p'
}

if [ -r /proc/net/tcp ]; then
    source=from_proc
    members=$(cat /proc/[0-9]*/stat |
        sed 's/ (\(.*\)) . \([0-9]*\) [0-9]* \([0-9]*\) .*/ \2 \3 \1/' | family "$1")
else
    source=from_lsof
    members=$(ps -A -o pid= -o ppid= -o pgid= -o ucomm= | family "$1")
fi
agent=$("$dir/tmux" -S "$dir/socket" show -gqv @program)

ports() {
    echo "$members" | awk -v agent="$agent" '$2 != agent { print $1 }' | $source
    # An agent's CLI talks to itself on a chosen port, and takes a browser's login on a fixed one.
    echo "$members" | awk -v agent="$agent" '$2 == agent { print $1 }' | $source |
        awk -v first="$first_chosen_port" '$1 < first'
}
exec "$dir/tmux" -S "$dir/socket" set -g @ports "$(ports | sort -nu | paste -s -d ' ' -)"
