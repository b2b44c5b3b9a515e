# Becomes a control client of pane $id's own tmux server, which it starts first if $create is set.
# shellcheck shell=sh disable=SC2154

find_root
dir=$root/$id
[ -d "$dir" ] || [ -n "$create" ] || fail gone "the program no longer runs on the host"

if [ ! -e "$dir/tmux" ]; then
    # A shell reads its files by itself, and some do their work only once for an environment.
    if [ -n "$is_shell" ]; then
        tmux=$(login_environment && command -v tmux)
    else
        login_environment
        tmux=$(command -v tmux)
    fi
    check_tmux "$tmux"
    [ -z "$create" ] || enter "$directory"
    # A login shell can be slow. If the pane was closed meanwhile, writing fails.
    say starting || exit
    mkdir -p "$dir" && ln -sf "$tmux" "$dir/tmux"
fi
# Every time, since a cleaner of /tmp may have been here.
(cd "$dir" && write_files) || fail failed "cannot write in $dir"

# A forwarded agent has another socket at each login.
if [ -S "${SSH_AUTH_SOCK-}" ]; then
    ln -sf "$SSH_AUTH_SOCK" "$dir/ssh-agent"
    SSH_AUTH_SOCK=$dir/ssh-agent
fi

if ! ctl has-session; then
    if [ -z "$create" ]; then
        rm -rf "$dir"
        fail gone "the program no longer runs on the host"
    fi
    enter "$directory"
    [ -n "${LC_ALL-}${LC_CTYPE-}${LANG-}" ] || export LANG=C.UTF-8
    unset TMUX
    [ -z "$is_shell" ] || [ -z "$remote_command" ] || export SUPERTERM_REMOTE_COMMAND="$remote_command"
    why=$(SUPERTERM_WIRING=$dir "$dir/tmux" -u -S "$dir/socket" -f /dev/null start-server \; \
        set -g status off \; set -g history-limit "$history" \; set -g automatic-rename off \; \
        set -g update-environment '' \; set -g @owner "$owner" \; set -g @about "$about" \; \
        new-session -d -x "$cols" -y "$rows" /bin/sh "$dir/start" 2>&1 </dev/null) ||
        fail failed "tmux does not start: $why"
fi
[ "$(ctl show -gqv @owner)" = "$owner" ] || fail adopted "another pane has adopted the program"

# tmux stops a program whose output a client does not take, and sshd can need a quarter of an
# hour to notice a dead link. So a client goes when the next comes, or when it is no longer heard.
for stale in $(ctl list-clients -F '#{client_pid}'); do
    kill -9 "$stale"
done
# What watches the link outlives the program, and must not keep its directory in use.
cd / || exit
(
    before=never
    while sleep 10 && kill -0 $$; do
        heard=$(ctl show -gqv @heard)
        [ "$heard" = "$before" ] && kill -9 $$
        before=$heard
    done
) </dev/null >/dev/null 2>&1 &

[ -r /proc/$$/stat ] && say proc
say ready
exec "$dir/tmux" -u -S "$dir/socket" -C attach
