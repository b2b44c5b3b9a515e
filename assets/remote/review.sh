# The uncommitted changes in the checkout that holds $directory. After `ready` come parts, each a
# line with its name and size and then its bytes. Nothing is stored in the repository.
#
# An agent could have written the repository's settings, and some name programs. So git works in a
# repository of ours, which borrows the objects and has a copy of the index.
# shellcheck shell=sh disable=SC2016,SC2154

find_root
login_environment
command -v git >/dev/null || fail failed "git is not installed there"
enter "$directory"
until [ -f .git ] || [ -f .git/HEAD ]; do
    [ "$PWD" != / ] || fail failed "$directory is not in git, so there is no diff"
    cd .. || exit
done
say top "$PWD"
scratch=$root/review-$$
rm -rf "$scratch"
trap 'rm -rf "$scratch"' EXIT
trap exit HUP PIPE TERM
mkdir "$scratch" || fail failed "cannot write in $root"
say ready

unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR
export scratch LC_ALL=C GIT_ALLOW_PROTOCOL='' GIT_NO_REPLACE_OBJECTS=1

theirs() { command git --git-dir=.git "$@"; }
git() {
    command git --git-dir="$scratch/git" --work-tree=. -c core.hooksPath=/dev/null \
        -c core.fsmonitor= -c core.ignoreStat=false -c core.quotePath=false -c core.safecrlf=false \
        -c core.splitIndex=false -c core.untrackedCache=false -c core.compression=1 \
        -c index.sparse=false -c diff.suppressBlankEmpty=false "$@"
}

# Sets $base, the tree of the last commit.
borrow() {
    own=$(theirs rev-parse --absolute-git-dir)
    common=$(cd -P -- "$(theirs rev-parse --git-common-dir)" && pwd)
    format=$(theirs config extensions.objectFormat || :)
    command git init -q --bare --template= ${format:+"--object-format=$format"} "$scratch/git"
    mkdir -p "$scratch/git/info"
    printf '%s\n' "$common/objects" >"$scratch/git/objects/info/alternates"
    for file in "$own/index" "$own"/sharedindex.*; do
        [ ! -f "$file" ] || cp -p "$file" "$scratch/git/"
    done
    [ ! -f "$common/info/exclude" ] || cp "$common/info/exclude" "$scratch/git/info/"
    for name in fileMode symlinks ignoreCase precomposeUnicode autocrlf eol excludesFile; do
        if value=$(theirs config "core.$name"); then git config "core.$name" "$value"; fi
    done
    base=$(theirs rev-parse -q --verify 'HEAD^{tree}' || git mktree)
}

# Clears the marks that make git overlook a file's changes.
unhide() {
    git ls-files -v >"$scratch/marks"
    sed -n 's/^[a-z] //p' "$scratch/marks" | git update-index --no-assume-unchanged --stdin
    sed -n 's/^[Ss] //p' "$scratch/marks" | while IFS= read -r name; do
        if [ -e "$name" ] || [ -h "$name" ]; then printf '%s\n' "$name"; fi
    done | git update-index --no-skip-worktree --stdin
}

# each LIST SCRIPT: runs the script on the names in a list, if it has any.
each() {
    [ ! -s "$scratch/$1" ] || xargs -0 /bin/sh -c "$2" sh <"$scratch/$1"
}

# Sorts what differs from the index into lists.
scan() {
    git update-index -q --unmerged --ignore-submodules --refresh >/dev/null || :
    git diff-files --name-only -z --diff-filter=D | git update-index -z --force-remove --stdin
    git diff-files --name-only -z --ignore-submodules=dirty >"$scratch/differing"
    git ls-files --others --exclude-standard -z >>"$scratch/differing"
    each differing 'for name; do
        if [ -h "$name" ]; then list=other
        elif [ "${name%/}" != "$name" ]; then list=nested
        elif [ ! -f "$name" ]; then list=other
        elif [ -r "$name" ]; then list=files name=./$name
        else list=unreadable
        fi
        printf "%s\000" "$name" >>"$scratch/$list"
    done'
    git ls-files --stage | sed -n 's/^160000 [0-9a-f]* ..//p' | while IFS= read -r name; do
        if [ -e "$name/.git" ]; then printf '%s\000' "$name"; fi
    done >>"$scratch/nested"
}

# A file too large to show gets a binary stand-in. So do the larger ones, while all are too much.
store() {
    for blocks in 8192 128 8 0; do
        export blocks
        each files 'find "$@" -prune ! -size +$blocks -print0' >"$scratch/small"
        [ "$(each small 'cat "$@"' | head -c "$stored" | wc -c)" -eq "$stored" ] || break
    done
    cat "$scratch/other" "$scratch/small" | git update-index -z --add --remove --replace --stdin
    each files 'find "$@" -prune -size +$blocks -print0' >"$scratch/bulky"
    stand_in=$(printf 'not stored\000' | git hash-object -w --stdin)
    export stand_in
    each bulky 'for name; do
        if [ -x "$name" ]; then mode=100755; else mode=100644; fi
        printf "%s %s\t%s\000" $mode "$stand_in" "${name#./}"
    done' | git update-index -z --add --replace --index-info
}

# Away from the checkout, so that its .gitattributes cannot hide a change as binary.
compare() {
    git -c core.bigFileThreshold=4m diff-tree -r -M --no-ext-diff --no-textconv \
        --ignore-submodules=none "$@" "$base" "$(cat "$scratch/tree")"
}

(
    set -e
    for list in other nested unreadable; do : >"$scratch/$list"; done
    borrow
    unhide
    scan
    store
    echo "$base" >"$scratch/base"
    git write-tree >"$scratch/tree"
    rm -f "$scratch/git/index"
    mkdir "$scratch/empty"
    cd "$scratch/empty"
    compare --raw -z >"$scratch/listing"
    { compare -p || : >"$scratch/failed"; } | head -c "$most" >"$scratch/patch"
    [ ! -e "$scratch/failed" ] || [ "$(wc -c <"$scratch/patch")" -eq "$most" ]
) </dev/null 2>"$scratch/error"
# Inside an `if`, `set -e` would do nothing.
case $? in
0) set -- base tree nested unreadable listing patch ;;
*) set -- error ;;
esac
for part; do
    echo "$part $(($(wc -c <"$scratch/$part")))"
    cat "$scratch/$part"
done
