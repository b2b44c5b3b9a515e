# Keeps the next $size bytes as the file $name, for as long as pane $id's program runs.
# shellcheck shell=sh disable=SC2154

find_root
[ -d "$root/$id" ] || fail gone "the program no longer runs on the host"
file=$root/$id/$name
say ready
if ! (umask 77 && head -c "$size" >"$file") || [ "$(($(wc -c <"$file")))" != "$size" ]; then
    rm -f "$file"
    fail failed "cannot write $file"
fi
say file "$file"
say ready
