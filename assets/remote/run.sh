# A run's CLI. This first tells what its adapter has to know, then reads one more line, which
# writes the run's files and sets the command. The arguments name the instruction files.
# shellcheck shell=sh disable=SC2154,SC2329

find_root
login_environment
enter "$directory"
state=$root/run-$key
scratch=$root/tmp-$$
mkdir -p "$state" "$scratch" || fail failed "cannot write in $root"
trap 'rm -rf "$scratch"' EXIT

physical() (cd -P -- "$1" 2>/dev/null && pwd || printf %s "$1")
unlink_all() { for link in "$1"/* "$1"/.[!.]*; do [ ! -h "$link" ] || rm "$link"; done; }
keep_sessions() { for old in "$1"/* "$1"/.[!.]*; do [ "$old" = "$1/sessions" ] || rm -rf "$old"; done; }
tell_file() { [ -f "$1" ] && say file "$1" "$(head -c 500000 "$1")"; }

say paths "$PWD" "$(physical "$state")" "$(physical "$scratch")"
say system "$(uname)"
say variable HOME "$(physical "$HOME")"
command -v -- "$program" >/dev/null && say installed
if [ -n "$home_variable" ]; then
    home=$(physical "$(printenv "$home_variable" || printf %s "$HOME/$home_default")")
    say variable "$home_variable" "$home"
    say entries "$home"/* "$home"/.[!.]*
    for name in $home_files; do
        case $name in
        /*) tell_file "$name" ;;
        *) tell_file "$home/$name" ;;
        esac
    done
fi
level=$PWD
until [ -e "$level/.git" ] || [ -z "$level" ]; do
    level=${level%/*}
done
top=${level:-$PWD} level=$PWD
say top "$top"
while :; do
    for name; do
        tell_file "$level/$name"
    done
    [ "$level" = "$top" ] && break
    level=${level%/*}
done
if [ -n "$conversation" ]; then
    log=$(find "$state" ${log_folder:+"$home/$log_folder"} -name "*$conversation.jsonl" 2>/dev/null | head -n 1)
    [ -n "$log" ] && say log "$log" "$(grep -aF "\"type\":\"$log_record\"" "$log" | tail -n 1)"
fi

# After a link that died unnoticed, the conversation's last CLI still runs. It goes once it sees this.
earlier=$(cat "$state/holder" 2>/dev/null)
echo $$ >"$state/holder"
for _ in 1 2 3 4 5; do
    kill -0 "${earlier:-none}" 2>/dev/null || break
    sleep 1
done
say ready

read -r plan || exit
umask_before=$(umask)
umask 77
leftovers=
eval "$(printf %b "$plan")" || fail failed "cannot write in $state"
umask "$umask_before"

clean_up() {
    eval "rmdir -- $leftovers" 2>/dev/null
    rm -rf "$scratch"
    [ "$(cat "$state/holder" 2>/dev/null)" = $$ ] && rm -f "$state/holder"
    kill -9 0
}

# sshd ends nothing when a channel closes. This gives signs of life, and ends the process group
# when it cannot.
(
    trap '' PIPE TERM
    while printf '\000' >&2 && [ "$(cat "$state/holder" 2>/dev/null)" = $$ ]; do
        sleep 1
    done
    kill -TERM 0
    sleep 2
    clean_up
) </dev/null >/dev/null &

trap : PIPE TERM
say ready
"$@"
# Output that ends without this line was cut off with the link.
printf '\nsuperterm-exit %d\n' $?
trap '' TERM
kill -TERM 0
clean_up
