# Becomes the user's login shell, with the same integration as in a local pane.
# shellcheck shell=sh disable=SC2016

shell=${SHELL:-/bin/sh}
# As `ssh` would have it.
if [ -n "${SUPERTERM_REMOTE_COMMAND-}" ]; then
    set -- "$SUPERTERM_REMOTE_COMMAND"
    unset SUPERTERM_REMOTE_COMMAND
    exec "$shell" -c "$1"
fi
case $shell in
*/bash | */zsh | */fish) export SUPERTERM_SECRET_FILE="$SUPERTERM_WIRING/secret" ;;
esac
case $(uname):$shell in
Darwin:/bin/bash) exec "$shell" --rcfile "$SUPERTERM_WIRING/init.bash" ;;
*/bash)
    [ -n "${ENV+set}" ] && export SUPERTERM_USER_ENV="$ENV"
    ENV='$SUPERTERM_WIRING/init.bash' exec "$shell" --login --posix
    ;;
*/zsh)
    [ -n "${ZDOTDIR+set}" ] && export SUPERTERM_USER_ZDOTDIR="$ZDOTDIR"
    ZDOTDIR=$SUPERTERM_WIRING exec "$shell" -l
    ;;
*/fish) exec "$shell" -l -C 'source $SUPERTERM_WIRING/init.fish' ;;
*) exec "$shell" -l ;;
esac
