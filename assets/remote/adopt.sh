# Gives pane $id to a new $owner.
# shellcheck shell=sh disable=SC2034,SC2154

find_root
dir=$root/$id
attached=$(ctl display -p '#{session_attached}') || fail gone "nothing runs there as $id"
[ "$attached" = 0 ] || fail gone "another pane shows that program"
ctl set -g @owner "$owner"
say left "$id" "$(ctl_text '#{@about}')" "$(ctl_text '#{pane_current_path}')"
say ready
