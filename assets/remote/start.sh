# The first process of a pane. It outlasts the program, so that tmux keeps the last output and the
# exit status for a client that comes later.
# shellcheck shell=sh disable=SC2016

dir=$SUPERTERM_WIRING
"$dir/tmux" -S "$dir/socket" wait-for attached

# The terminal is superterm's, and the user's own tmux works here as it does anywhere.
unset TMUX TMUX_PANE TERM_PROGRAM_VERSION
export TERM=xterm-256color COLORTERM=truecolor TERM_PROGRAM=superterm
trap : INT QUIT
/bin/sh -c '"$0/tmux" -S "$0/socket" set -g @pid $$; . "$0/program"' "$dir"
"$dir/tmux" -S "$dir/socket" set -g @status $?

# Any output makes the client look.
printf '\033[m'
trap '' INT QUIT
stty -echo
exec sleep 2147483647
