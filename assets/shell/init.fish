# superterm's fish integration, read after the user's configuration.

# The secret signs our marks.
if test -s "$SUPERTERM_SECRET_FILE"
    read --global --unexport __superterm_secret __superterm_programs <$SUPERTERM_SECRET_FILE
    set -g __superterm_fifo $SUPERTERM_SECRET_FILE.fifo
    true >$SUPERTERM_SECRET_FILE
end
set -e SUPERTERM_SECRET_FILE
set -g __superterm_serial 0

function __superterm_mark -a kind code text
    set -q __superterm_secret; or return 0
    set -l fish_trace
    set __superterm_serial (math $__superterm_serial + 1)
    set text (string escape --style=url -- "$text")
    printf '\e]777;mark;%s;%d;%s;%s;%s\a' \
        $__superterm_secret $__superterm_serial $kind "$code" "$text" >/dev/tty
end

# Tells the server the exported variables, and which agents are functions. A FIFO keeps them out of
# the pane's output.
function __superterm_state
    test -p "$__superterm_fifo"; or return 0
    set -lu fish_trace
    set -l __superterm_defined
    for __superterm_name in (string split ' ' -- $__superterm_programs)
        functions -q $__superterm_name; and set -a __superterm_defined $__superterm_name
    end
    begin
        printf '%s\0' "$__superterm_secret{" "$__superterm_defined" "PWD=$PWD"
        for __superterm_name in (set --names --export)
            printf '%s=%s\0' $__superterm_name "$$__superterm_name"
        end
        printf '%s\0' "$__superterm_secret}"
    end >$__superterm_fifo
end

function __superterm_prompt --on-event fish_prompt
    # `read` raises this event too, in the middle of a command.
    set -q __superterm_running; and return
    __superterm_state
    __superterm_mark prompt
end

function __superterm_start --on-event fish_preexec
    set -g __superterm_running
    __superterm_mark start '' $argv[1]
end

function __superterm_end --on-event fish_postexec
    __superterm_mark end $status
    set -e __superterm_running
end

# Puts first on PATH the shim of each agent that is installed, and no other. It runs before a
# command too, since a later prompt hook may change PATH again.
function __superterm_shims --on-event fish_prompt --on-event fish_preexec
    set -l root $SUPERTERM_WIRING/superterm-shims
    set -l rest (string match -v -- '*/superterm-shims/*' $PATH)
    set -l front
    # superterm fills in the names as it writes this file.
    for name in @CLIS@
        if test -x "$root/$name/$name"; and path is -fx -- $rest/$name
            set -a front $root/$name
        end
    end
    # The stand-in for tmux follows them, if it is on.
    if string match -q -- "$SUPERTERM_SOCKET,*" "$TMUX"
        set -a front $SUPERTERM_WIRING/superterm-tmux
        set rest (string match -v -- '*/superterm-tmux' $rest)
    end
    set -a front $rest
    test "$PATH" = (string join : -- $front | string collect -a); or set -gx PATH $front
end

# The shim of an agent that is not installed says how to get it.
function __superterm_not_found --on-event fish_postexec
    test $status = 127; or return
    set -l name (string split -n ' ' -- $argv[1])[1]
    set -l shim "$SUPERTERM_WIRING/superterm-shims/$name/$name"
    if test -f $shim; and not type -q -- $name
        $shim
    end
end
