# superterm's zsh integration, read as .zshenv. With ZDOTDIR restored, zsh itself goes on to read
# the user's other files.

if (( ${+SUPERTERM_USER_ZDOTDIR} )); then
    ZDOTDIR=$SUPERTERM_USER_ZDOTDIR
    unset SUPERTERM_USER_ZDOTDIR
else
    unset ZDOTDIR
fi

# The secret signs our marks.
typeset -g __superterm_secret= __superterm_programs= __superterm_fifo=${SUPERTERM_SECRET_FILE-}.fifo
typeset -gi __superterm_serial=0
if [[ -s ${SUPERTERM_SECRET_FILE-} ]]; then
    read -r __superterm_secret __superterm_programs <$SUPERTERM_SECRET_FILE
    : >|$SUPERTERM_SECRET_FILE
fi
unset SUPERTERM_SECRET_FILE

# Sends a mark: its kind, a status and a text.
__superterm_mark() {
    emulate -L zsh -o no_xtrace
    [[ -n $__superterm_secret ]] || return 0
    local text=${3[1,20000]} code char
    for code in 25 07 09 0A 0D 18 1A 1B; do
        builtin printf -v char %b "\\x$code"
        text=${text//"$char"/%$code}
    done
    builtin printf '\e]777;mark;%s;%d;%s;%s;%s\a' \
        $__superterm_secret $((++__superterm_serial)) $1 "$2" "$text" >/dev/tty
}

# Tells the server the exported variables, and which agents are aliases or functions. A FIFO keeps
# them out of the pane's output, and opening it to read as well never waits.
__superterm_state() {
    emulate -L zsh -o no_xtrace
    [[ -n $__superterm_secret && -p $__superterm_fifo ]] || return 0
    local __superterm_name __superterm_defined=
    local -a __superterm_fields
    for __superterm_name in ${(s: :)__superterm_programs}; do
        if (( ${+aliases[$__superterm_name]} || ${+functions[$__superterm_name]} )); then
            __superterm_defined+=" $__superterm_name"
        fi
    done
    for __superterm_name in ${(k)parameters[(R)(scalar|integer|float)*-export*]}; do
        __superterm_fields+=("$__superterm_name=${(P)__superterm_name}")
    done
    builtin print -rN -- "$__superterm_secret{" "$__superterm_defined" "PWD=$PWD" \
        "${__superterm_fields[@]}" "$__superterm_secret}" 1<>$__superterm_fifo
}

__superterm_end() {
    __superterm_mark end $?
}

# Runs after the user's hooks, and keeps ours around any that they have added.
__superterm_prompt() {
    emulate -L zsh -o no_xtrace
    precmd_functions=(
        __superterm_end ${precmd_functions:#__superterm_(attach|end|prompt)} __superterm_prompt
    )
    preexec_functions=(${preexec_functions:#__superterm_start} __superterm_start)
    __superterm_shims
    __superterm_state
    # Zsh draws this sign before it runs any hook, so the output ends where the sign begins.
    local eol=$'%{\e]777;mark;eol\a%}' sign=${PROMPT_EOL_MARK-%B%S%#%s%b}
    typeset -g PROMPT_EOL_MARK=$eol${sign//"$eol"}
    __superterm_mark prompt
}

__superterm_start() {
    emulate -L zsh -o no_xtrace
    # A later prompt hook may have changed PATH again.
    __superterm_shims
    __superterm_mark start '' "${1:-$3}"
}

# Puts first on PATH the shim of each agent that is installed, and no other.
__superterm_shims() {
    emulate -L zsh
    local root=$SUPERTERM_WIRING/superterm-shims dir name
    local -a front rest
    rest=("${(@)path:#*/superterm-shims/*}")
    # superterm fills in the names as it writes this file.
    for name in @CLIS@; do
        [[ -x $root/$name/$name ]] || continue
        for dir in "${rest[@]}"; do
            if [[ -f ${dir:-.}/$name && -x ${dir:-.}/$name ]]; then
                front+=($root/$name)
                break
            fi
        done
    done
    # The stand-in for tmux follows them, if it is on.
    if [[ ${TMUX-} == "${SUPERTERM_SOCKET-}",* ]]; then
        front+=($SUPERTERM_WIRING/superterm-tmux)
        rest=("${(@)rest:#*/superterm-tmux}")
    fi
    front+=("${rest[@]}")
    # Assigning empties the table of hashed commands.
    [[ $PATH == "${(j.:.)front}" ]] || path=("${front[@]}")
}

# Runs at the first prompt, when the user's files have been read.
__superterm_attach() {
    emulate -L zsh
    __superterm_prompt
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
