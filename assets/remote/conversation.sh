# The host's side of moving a conversation's files; see src/agent/pane/carry.rs, which calls one of
# the last three functions. The CLI's profile comes before this.
# shellcheck shell=sh disable=SC2034,SC2154

find_root

# Sets $home to $1, or else to where the CLI would keep its conversations after a login.
find_home() {
    [ -n "$1" ] || { login_environment; set -- "$(printenv "$home_variable")"; }
    home=${1:-$HOME/$home_default}
}

# Takes new files, each as a line with its size, a line with its path below $home, and its bytes.
take_files() {
    umask 077
    say home "$home"
    say ready
    while read -r size && read -r name; do
        mkdir -p "$home/${name%/*}" || fail refused "cannot write in $home"
        draft=$home/$name.part
        say ready
        head -c "$size" >"$draft"
        if [ "$(($(wc -c <"$draft")))" != "$size" ] || [ -e "$home/$name" ] || ! mv "$draft" "$home/$name"; then
            rm -f "$draft"
            fail refused "cannot write $home/$name"
        fi
        say ready
    done
}

# take_for_pane HOME
take_for_pane() {
    find_home "$1"
    take_files
}

# take_for_run KEY FOLDER
take_for_run() {
    home=$root/run-$1/$2
    take_files
}

# give HOME CONVERSATION KNOWN: sends its files, the log first. KNOWN has a line with the size and
# the path of each log that the other side has the start of.
give() {
    find_home "$1"
    conversation=$2
    cd "$home" 2>/dev/null && list_files | while IFS= read -r name; do
        size=$(($(wc -c <"$name")))
        known=$(printf '%s\n' "$3" | NAME=$name awk 'substr($0, length($1) + 2) == ENVIRON["NAME"] { print $1 }')
        [ "${known:=0}" -le "$size" ] || known=0
        say file "$name"
        say offset "$known"
        say size "$((size - known))"
        say ready
        [ "$known" = "$size" ] || tail -c "+$((known + 1))" "$name" | head -c "$((size - known))"
    done
    say ready
}
