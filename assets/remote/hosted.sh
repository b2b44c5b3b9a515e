# Starts the superterm that works for another machine's; see src/handoff/hosted/session.rs.
# shellcheck shell=sh

# serve VERSION COPY SIZE SESSION: runs the one on PATH if it says VERSION, or else our own COPY.
# If there is neither, it takes SIZE bytes for that copy.
serve() {
    find_root
    login_environment
    cd || fail refused "there is no home directory"
    copies=${XDG_STATE_HOME:-$HOME/.local/state}/superterm/hosted/.programs
    for found in "$(command -v superterm)" "$copies/$2/superterm"; do
        if [ -x "$found" ] && [ "$("$found" internal version 2>/dev/null </dev/null)" = "$1" ]; then
            say program "$found"
            say ready
            exec "$found" internal hosted "$4"
        fi
    done
    say machine "$(uname -sm)"
    say ready

    (umask 77 && mkdir -p "$copies/$2") || fail refused "cannot create $copies"
    part=$copies/$2/part-$$
    trap 'rm -f "$part"' EXIT
    trap exit HUP PIPE TERM
    head -c "$3" >"$part" || fail refused "cannot write in $copies"
    [ "$(($(wc -c <"$part")))" = "$3" ] || exit
    chmod 700 "$part"
    if said=$("$part" internal version 2>&1 </dev/null) && [ "$said" = "$1" ]; then
        mv -f "$part" "$copies/$2/superterm" || fail refused "cannot write in $copies"
        find "$copies" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} + 2>/dev/null
    else
        say trouble "$said"
    fi
    say ready
}
