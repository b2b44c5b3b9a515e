# superterm's fish integration, read after the user's configuration.

# Puts first on PATH the shim of each agent that is installed, and no other. It runs before a
# command too, since a later prompt hook may change PATH again.
function __superterm_shims --on-event fish_prompt --on-event fish_preexec
    set -l root $SUPERTERM_WIRING/superterm-shims
    set -l rest (string match -v -- '*/superterm-shims/*' $PATH)
    set -l front
    for name in claude codex kimi pi
        if test -x "$root/$name/$name"; and path is -fx -- $rest/$name
            set -a front $root/$name
        end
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
