# Leaves in @ports the TCP ports on which process $1, or one that it started, takes connections
# to loopback.
# shellcheck shell=sh

export LC_ALL=C
dir=$SUPERTERM_WIRING

# From lines of a process, its parent and its session. A process that was left behind has only that.
family() {
    awk -v top="$1" '
        { parent[$1] = $2; session[$1] = $3 }
        END {
            for (pid in parent) {
                up = pid
                for (depth = 0; up in parent && depth < 64; depth++) {
                    if (up == top || session[up] == top) { print pid; break }
                    up = parent[up]
                }
            }
        }'
}

from_proc() {
    {
        cat /proc/[0-9]*/stat | sed 's/ (.*) . \([0-9]*\) [0-9]*/ \1/' | family "$1" |
            sed 's|.*|/proc/&/fd|' | xargs ls -l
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
    pids=$(ps -A -o pid= -o ppid= -o pgid= | family "$1" | paste -s -d , -)
    PATH=$PATH:/usr/sbin lsof -nP -a -p "$pids" -iTCP -sTCP:LISTEN -Fn |
        sed -E -n 's/^n(\*|127\.0\.0\.1|\[::1\])://p'
}

if [ -r /proc/net/tcp ]; then source=from_proc; else source=from_lsof; fi
exec "$dir/tmux" -S "$dir/socket" set -g @ports "$($source "$1" | sort -nu | paste -s -d ' ' -)"
