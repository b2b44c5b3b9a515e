# The host's side of moving git objects; see src/git/transfer.rs, which calls one of the last four
# functions. No branch, index or file of the user's is changed.
# shellcheck shell=sh disable=SC2154

find_root
login_environment
command -v git >/dev/null || fail refused "git is not installed there"
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR
export GIT_ALLOW_PROTOCOL='' GIT_NO_REPLACE_OBJECTS=1
# Unlike $root, this outlasts a restart.
kept=${XDG_STATE_HOME:-$HOME/.local/state}/superterm/hosted
scratch=$root/transfer-$$
trap 'rm -rf "$scratch"' EXIT
trap exit HUP PIPE TERM
mkdir "$scratch" || fail refused "cannot write in $root"

# An agent could have written the repository's settings, and these name programs.
git() {
    command git -c core.hooksPath=/dev/null -c core.fsmonitor= -c core.splitIndex=false \
        -c core.safecrlf=false -c submodule.recurse=false -c gc.auto=0 "$@"
}

refuse_filters() {
    filter=$(git config --show-scope --get-regexp '^filter\..*\.(clean|smudge|process)$' |
        grep -E '^(local|worktree)' | grep -vE '^[^ ]* git-lfs (clean -- %f|smudge -- %f|filter-process)$')
    [ -z "$filter" ] ||
        fail refused "a git filter in the repository's own settings is not run; if it is yours, move it to ~/.gitconfig"
}

# must FILE COMMAND…: runs a command with its output in a scratch file, and fails with its complaint.
must() {
    output=$scratch/$1
    shift
    "$@" >"$output" 2>"$scratch/error" || fail refused "$(tail -n 3 "$scratch/error")"
}

make_kept() {
    (umask 77 && mkdir -p "$kept") || fail refused "cannot create $kept"
}

# Goes to the checkout that holds $1, and says which repository it is of.
enter_checkout() {
    enter "$1"
    common=$(git rev-parse --git-common-dir 2>/dev/null) || fail refused "$1 is not in git"
    say repository "$(cd -P -- "$common" && pwd)"
}

# Says some commits that are here: the first of those in $1, and the newest of any branch.
say_commits() {
    {
        printf '%s\n' "$1" | git cat-file --batch-check | awk '$2 == "commit" { print $1 }' | head -n 16
        git for-each-ref --sort=-committerdate --count=48 --format='%(objectname)'
    } 2>/dev/null | while read -r commit; do say has "$commit"; done
}

# receive CHECKOUT OWN_NAME FORMAT COMMIT ANCESTORS SHALLOW: takes a pack into the repository of
# CHECKOUT, or without one, into our own.
receive() {
    if [ -n "$1" ]; then
        enter_checkout "$1"
    else
        make_kept
        [ -d "$kept/$2.git/objects" ] ||
            must log git init -q --bare --template= --object-format="$3" "$kept/$2.git"
        enter "$kept/$2.git"
        export GIT_DIR="$PWD"
        say repository "$PWD"
    fi
    say_commits "$5"
    say ready
    must log git index-pack --stdin --fix-thin
    if [ -z "$1" ]; then
        for commit in $6; do
            git cat-file -e "$commit" && ! grep -qx "$commit" shallow && echo "$commit" >>shallow
        done 2>/dev/null
    fi
    must log git rev-list --quiet --objects "$4" --not --all
    # It tells the next transfer what is here.
    git update-ref refs/superterm/received "$4" 2>/dev/null
    say ready
}

# snapshot DIRECTORY: stores the files of its checkout as a commit after HEAD.
snapshot() {
    enter_checkout "$1"
    refuse_filters
    say inner "$(git rev-parse --show-prefix)"
    must top git rev-parse --show-toplevel
    enter "$(cat "$scratch/top")"
    last=$(git rev-parse -q --verify HEAD) || fail refused "$PWD has no commit yet"
    say ready
    cp -p "$(git rev-parse --git-path index)" "$scratch/index" 2>/dev/null
    export GIT_INDEX_FILE="$scratch/index"
    # `git add` would start git in nested repositories, under their settings.
    must tracked git ls-files -z --cached
    must log git update-index -z --no-assume-unchanged --stdin <"$scratch/tracked"
    must deleted git diff-files -z --name-only --diff-filter=D --ignore-submodules
    must log git update-index -z --force-remove --stdin <"$scratch/deleted"
    must files git ls-files -z --cached --others --exclude-standard
    must log git update-index -z --add --remove --replace --ignore-skip-worktree-entries --stdin \
        <"$scratch/files"
    must tree git write-tree
    must commit git -c user.name=superterm -c user.email=superterm@localhost commit-tree \
        --no-gpg-sign -p "$last" -m "Uncommitted changes" "$(cat "$scratch/tree")"
    say commit "$(cat "$scratch/commit")"
    say ready
}

# offer REPOSITORY COMMIT KNOWN: sends a pack of COMMIT, less what the commits in KNOWN hold.
offer() {
    export GIT_DIR="$1"
    say ready
    {
        echo "$2"
        printf '%s\n' "$3" | git cat-file --batch-check | awk '$2 == "commit" { print "^" $1 }' | head -n 64
    } >"$scratch/wanted"
    must pack git pack-objects -q --revs --thin --shallow --delta-base-offset --stdout <"$scratch/wanted"
    say size "$(($(wc -c <"$scratch/pack")))"
    say ready
    cat "$scratch/pack"
}

# check_out REPOSITORY NAME COMMIT INNER: makes a new worktree with the files of COMMIT, on a new
# branch at its parent.
check_out() {
    enter "$1"
    refuse_filters
    make_kept
    project=${PWD%/.git}
    project=$(printf %s "${project##*/}" | sed 's/\.git$//' | tr -cd 'A-Za-z0-9-')
    folder=$kept/${project:-project}
    mkdir -p "$folder" || fail refused "cannot create $folder"
    free=$2 number=1
    while git show-ref -q --verify "refs/heads/superterm/$free" || ! mkdir "$folder/$free" 2>/dev/null; do
        [ $((number += 1)) -le 1000 ] || fail refused "cannot create a directory in $folder"
        free=$2-$number
    done
    say ready
    must log git worktree add -q --no-checkout -b "superterm/$free" "$folder/$free" "$3^"
    enter "$folder/$free"
    must log git read-tree --reset -u "$3"
    must log git read-tree --reset "$3^"
    mkdir -p "./$4"
    enter "$PWD/$4"
    say directory "$PWD"
    say ready
}
