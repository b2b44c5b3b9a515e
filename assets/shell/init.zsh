# superterm's zsh integration, read as .zshenv. With ZDOTDIR restored, zsh itself goes on to read
# the user's other files.

if (( ${+SUPERTERM_USER_ZDOTDIR} )); then
    ZDOTDIR=$SUPERTERM_USER_ZDOTDIR
    unset SUPERTERM_USER_ZDOTDIR
else
    unset ZDOTDIR
fi

# Puts first on PATH the shim of each agent that is installed, and no other.
__superterm_shims() {
    emulate -L zsh
    local root=$SUPERTERM_WIRING/superterm-shims dir name
    local -a front rest
    rest=("${(@)path:#*/superterm-shims/*}")
    for name in claude codex kimi pi; do
        [[ -x $root/$name/$name ]] || continue
        for dir in "${rest[@]}"; do
            if [[ -f ${dir:-.}/$name && -x ${dir:-.}/$name ]]; then
                front+=($root/$name)
                break
            fi
        done
    done
    front+=("${rest[@]}")
    # Assigning empties the table of hashed commands.
    [[ $PATH == "${(j.:.)front}" ]] || path=("${front[@]}")
}

# Runs at the first prompt, when the user's files have been read.
__superterm_attach() {
    emulate -L zsh
    # Before a command too, since a later prompt hook may change PATH again.
    precmd_functions=(${precmd_functions:#__superterm_attach} __superterm_shims)
    preexec_functions+=(__superterm_shims)
    __superterm_shims
    (( ${+functions[command_not_found_handler]} )) && return
    # The shim of an agent that is not installed says how to get it.
    command_not_found_handler() {
        emulate -L zsh
        local shim=$SUPERTERM_WIRING/superterm-shims/$1/$1
        if [[ -f $shim ]]; then
            $shim "${@:2}"
        else
            print -ru2 -- "zsh: command not found: $1"
            return 127
        fi
    }
}

typeset -ga precmd_functions
precmd_functions+=(__superterm_attach)

if [[ -r ${ZDOTDIR:-$HOME}/.zshenv ]]; then
    builtin source "${ZDOTDIR:-$HOME}/.zshenv"
fi
