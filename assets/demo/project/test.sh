#!/bin/sh
# Tries leap.sh on four years.
status=0
expect() {
    if [ "$(sh leap.sh "$1")" = "$2" ]; then
        echo "ok   $1"
    else
        echo "FAIL $1 should give $2"
        status=1
    fi
}
expect 2023 no
expect 2024 yes
expect 1900 no
expect 2000 yes
exit "$status"
