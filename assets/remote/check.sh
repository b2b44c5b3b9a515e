# What a pane would find in $directory. The arguments are the programs to look for.
# shellcheck shell=sh disable=SC2154

find_root
login_environment
check_tmux "$(command -v tmux)"
enter "$directory"
say tmux "$version"
say directory "$PWD"
for program; do
    command -v -- "$program" >/dev/null && say found "$program"
done
for dir in "$root"/*/; do
    dir=${dir%/}
    attached=$(ctl display -p '#{session_attached}') || continue
    [ "$attached" = 0 ] || continue
    say left "${dir##*/}" "$(ctl_text '#{@about}')" "$(ctl_text '#{pane_current_path}')"
done
say ready
