# superterm's bash integration. Bash reads this in place of its login files.
# shellcheck shell=bash disable=SC1090,SC1091,SC2016

if shopt -oq posix; then
    # POSIX mode only served to get this file read, so undo all that it changed.
    set +o posix
    shopt -u inherit_errexit shift_verbose 2>/dev/null
    [[ ${HISTFILE-} == ~/.sh_history ]] && HISTFILE=~/.bash_history
    if [[ ${SUPERTERM_USER_ENV+set} ]]; then ENV=$SUPERTERM_USER_ENV; else unset ENV; fi
    unset SUPERTERM_USER_ENV
fi

# The secret signs our marks. Its file then serves to read the history without a subshell.
__superterm_secret='' __superterm_programs='' __superterm_file=${SUPERTERM_SECRET_FILE-}
unset SUPERTERM_SECRET_FILE
if [[ -s $__superterm_file ]]; then
    read -r __superterm_secret __superterm_programs <"$__superterm_file"
    : >|"$__superterm_file"
fi
__superterm_serial=0 __superterm_start='' __superterm_history=''

# Functions come before the user's files, whose aliases would be expanded in them.

# Puts first on PATH the shim of each agent that is installed, and no other.
__superterm_shims() {
    local root=${SUPERTERM_WIRING-}/superterm-shims
    local stand_in=${SUPERTERM_WIRING-}/superterm-tmux
    local rest=${PATH-}: dir name dirs=() front='' path=''
    while [[ $rest ]]; do
        dir=${rest%%:*} rest=${rest#*:}
        [[ $dir == */superterm-shims/* || $dir == "$stand_in" ]] || { dirs+=("$dir") && path+=:$dir; }
    done
    # superterm fills in the names as it writes this file.
    # shellcheck disable=SC2043
    for name in @CLIS@; do
        [[ $path && -x $root/$name/$name ]] || continue
        for dir in "${dirs[@]}"; do
            if [[ -f ${dir:-.}/$name && -x ${dir:-.}/$name ]]; then
                front+=$root/$name:
                break
            fi
        done
    done
    # The stand-in for tmux follows them, if it is on.
    [[ $path && ${TMUX-} == "${SUPERTERM_SOCKET-}",* ]] && front+=$stand_in:
    # Assigning empties the table of hashed commands.
    [[ ${PATH-} == "$front${path#:}" ]] || PATH=$front${path#:}
}

# Tells the server the exported variables, and which agents are aliases or functions. A FIFO keeps
# them out of the pane's output, and opening it to read as well never waits.
__superterm_state() {
    [[ $__superterm_secret && -p $__superterm_file.fifo ]] || return 0
    local __superterm_name __superterm_rest="$__superterm_programs " __superterm_defined=''
    while [[ $__superterm_rest ]]; do
        __superterm_name=${__superterm_rest%% *} __superterm_rest=${__superterm_rest#* }
        if builtin alias "$__superterm_name" || builtin declare -F "$__superterm_name"; then
            __superterm_defined+=" $__superterm_name"
        fi
    done >/dev/null 2>&1
    {
        builtin printf '%s\0' "$__superterm_secret{" "$__superterm_defined" bash
        builtin export -p
        builtin printf '\0%s\0' "$__superterm_secret}"
    } 1<>"$__superterm_file.fifo"
}

# Sends a mark: its kind, a status and a text.
__superterm_mark() {
    builtin printf '\e]777;mark;%s;%d;%s;%s;%s\a' \
        "$__superterm_secret" "$((++__superterm_serial))" "$1" "${2-}" "${3-}" >/dev/tty
}

# Says that the command has ended, once for each prompt, and leaves $? as it was.
__superterm_end() {
    local status=$? text='' code char
    [[ $__superterm_history ]] || return "$status"
    # A command that the history left out is read from the screen.
    if ((${HISTCMD:-0} == __superterm_history + 1)) && [[ -f $__superterm_file ]]; then
        HISTTIMEFORMAT='' builtin history 1 >|"$__superterm_file"
        IFS='' builtin read -r -d '' -n 20000 text <"$__superterm_file" || :
        : >|"$__superterm_file"
        text=${text#*[0-9][ *] }
        for code in 25 07 09 0A 0D 18 1A 1B; do
            builtin printf -v char %b "\\x$code"
            text=${text//"$char"/%$code}
        done
    fi
    __superterm_history=''
    __superterm_mark end "$status" "$text"
    return "$status"
}

# Runs after the user's hooks, which may have written the prompt strings anew.
__superterm_prompt() {
    __superterm_end || :
    __superterm_shims
    __superterm_state || :
    [[ $__superterm_secret ]] || return 0
    __superterm_mark prompt
    local input='\[\e]777;mark;input\a\]' more='\[\e]777;mark;more\a\]'
    PS0=${PS0-} PS1=${PS1-} PS2=${PS2-}
    PS0=${PS0//"$__superterm_start"/} PS1=${PS1//"$input"/}$input PS2=${PS2//"$more"/}$more
    __superterm_start="\\e]777;mark;$__superterm_secret;$((++__superterm_serial));start;;\\a"
    PS0+=$__superterm_start
    __superterm_history=${HISTCMD:-0}
    # Under `set -a` an assignment exports.
    export -n PS0 __superterm_start __superterm_serial __superterm_history
}

# The prompt hook of a bash that is too old for marks.
__superterm_old_prompt() {
    __superterm_shims
    { __superterm_state || :; } 2>/dev/null
}

# Lets us see a command's end before the user's hooks print or read the history, and hides our
# hooks from their DEBUG trap. $1 is that trap, as `trap -p` prints it.
__superterm_join_hooks() {
    local hooks=${PROMPT_COMMAND[*]}
    if [[ $hooks == *[![:space:]]* ]]; then
        hooks+=$1$(unset -f __superterm_join_hooks && declare -f)
        # Hooks that read PIPESTATUS, or know themselves by PROMPT_COMMAND's text, stay first.
        local compares='BASH_COMMAND[^[:cntrl:]]*PROMPT_COMMAND'
        if [[ $hooks != *PIPESTATUS* && ! $hooks =~ $compares ]]; then
            # The argument keeps $_, and in a list a failure sets off no ERR trap.
            local first='{ __superterm_end "$_" && __superterm_end "$_"; } 2>/dev/null'
            PROMPT_COMMAND[0]=$first$'\n'${PROMPT_COMMAND[0]}
        fi
    fi
    # bash-preexec takes the trap over, and needs it as it is.
    if [[ $1 && ! ${bash_preexec_imported-}${__bp_imported-} ]]; then
        eval "set -- $1"
        __superterm_trap="case \$BASH_COMMAND in __superterm_*) ;; *) $3"$'\n;; esac'
    fi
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
        __superterm_join_hooks "$1"
        # This hides it from `set -x`, and from bash-preexec, which goes by standard output.
        PROMPT_COMMAND+=('{ __superterm_prompt; } >/dev/null 2>&1')
    else
        # Through a variable, which is empty in a child shell that inherits PROMPT_COMMAND.
        # shellcheck disable=SC2034
        __superterm_hook=__superterm_old_prompt
        # shellcheck disable=SC2179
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
__superterm_attach "$(trap -p DEBUG)"
# shellcheck disable=SC2064
if [[ ${__superterm_trap-} ]]; then trap -- "$__superterm_trap" DEBUG; fi
