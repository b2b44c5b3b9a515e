# superterm's bash integration. Bash reads this in place of its login files.
# shellcheck shell=bash disable=SC1090,SC1091

if shopt -oq posix; then
    # POSIX mode only served to get this file read, so undo all that it changed.
    set +o posix
    shopt -u inherit_errexit shift_verbose 2>/dev/null
    [[ ${HISTFILE-} == ~/.sh_history ]] && HISTFILE=~/.bash_history
    if [[ ${SUPERTERM_USER_ENV+set} ]]; then ENV=$SUPERTERM_USER_ENV; else unset ENV; fi
    unset SUPERTERM_USER_ENV
fi

# Functions come before the user's files, whose aliases would be expanded in them.

# Puts first on PATH the shim of each agent that is installed, and no other.
__superterm_prompt() {
    local status=$? root=${SUPERTERM_WIRING-}/superterm-shims
    local rest=${PATH-}: dir name dirs=() front='' path=''
    while [[ $rest ]]; do
        dir=${rest%%:*} rest=${rest#*:}
        [[ $dir == */superterm-shims/* ]] || { dirs+=("$dir") && path+=:$dir; }
    done
    for name in claude codex kimi pi; do
        [[ $path && -x $root/$name/$name ]] || continue
        for dir in "${dirs[@]}"; do
            if [[ -f ${dir:-.}/$name && -x ${dir:-.}/$name ]]; then
                front+=$root/$name:
                break
            fi
        done
    done
    # Assigning empties the table of hashed commands.
    [[ ${PATH-} == "$front${path#:}" ]] || PATH=$front${path#:}
    return "$status"
}

# The shim of an agent that is not installed says how to get it.
__superterm_not_found() {
    local shim=${SUPERTERM_WIRING-}/superterm-shims/$1/$1
    if [[ -f $shim ]]; then
        "$shim" "${@:2}"
    else
        printf 'bash: %s: command not found\n' "$1" >&2
        return 127
    fi
}

__superterm_attach() {
    unset -f __superterm_attach
    # Last, after tools such as direnv and mise have changed PATH.
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
        # Element 0 is left to files that treat the variable as a string.
        PROMPT_COMMAND[0]=${PROMPT_COMMAND[0]-}
        PROMPT_COMMAND+=(__superterm_prompt)
    else
        # Through a variable, which is empty in a child shell that inherits PROMPT_COMMAND.
        # shellcheck disable=SC2034
        __superterm_hook=__superterm_prompt
        # shellcheck disable=SC2016,SC2179
        PROMPT_COMMAND+=$'\n''${__superterm_hook-}'
    fi
    if ! declare -F command_not_found_handle >/dev/null; then
        # shellcheck disable=SC2317,SC2329
        command_not_found_handle() { __superterm_not_found "$@"; }
    fi
}

if [[ -r /etc/profile ]]; then builtin source /etc/profile; fi
if [[ -r ~/.bash_profile ]]; then
    builtin source ~/.bash_profile
elif [[ -r ~/.bash_login ]]; then
    builtin source ~/.bash_login
elif [[ -r ~/.profile ]]; then
    builtin source ~/.profile
fi
__superterm_attach
