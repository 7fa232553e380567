# Reads a task's clone, in a sandbox that cannot write it.   Arguments: START OBJECT_FORMAT
# Writes a pack of everything that is new since START to stdout, and says what is in it in /mnt/export/manifest.
# It works in a git folder of its own, so it does not matter what has become of the clone's config, index or locks.
set -euo pipefail
start=$1 out=/mnt/export
command -v git >/dev/null || { echo 'the image has no git, which tasks need' >&2; exit 1; }
exec 3>&1 >"$out/manifest"

git init --quiet --bare --template= --object-format="$2" "$out/git"
export GIT_DIR=$out/git GIT_WORK_TREE=/workspace GIT_INDEX_FILE=$out/index
export GIT_AUTHOR_NAME=hive GIT_AUTHOR_EMAIL=hive@hive.invalid GIT_COMMITTER_NAME=hive GIT_COMMITTER_EMAIL=hive@hive.invalid
printf '[core]\nbare = false\nsafecrlf = false\ncompression = 1\nfsync = none\n' >>"$GIT_DIR/config"
if [[ -d .git/objects ]]; then
  echo /workspace/.git/objects >"$GIT_DIR/objects/info/alternates"
  (cd .git && cp -RP --parents -t "$GIT_DIR" HEAD refs packed-refs shallow info/exclude logs/refs/stash) 2>/dev/null || :
  if ! git rev-parse --git-dir &>/dev/null; then
    echo 'ref: refs/heads/none' >"$GIT_DIR/HEAD"
    echo "left the clone's .git is damaged"
  fi
fi

head=$(git rev-parse --verify --quiet 'HEAD^{commit}' 2>/dev/null) || head=
git cat-file -e "$start" 2>/dev/null || start=
if [[ -z $start ]]; then
  # The objects that the index names are gone, so every file is read again.
  git ls-files --stage -z >"$out/entries"
  git ls-files -v -z | sed -zn 's/^h //p' >"$out/hidden"
  rm "$GIT_INDEX_FILE"
  git update-index -z --index-info <"$out/entries"
  git update-index --assume-unchanged -z --stdin <"$out/hidden"
elif [[ -n $head && $head != "$start" ]]; then
  git read-tree --reset -i "$head"
fi
if [[ -f .git/index ]]; then
  GIT_INDEX_FILE=.git/index git ls-files -z --cached --ignored --exclude-standard |
    git update-index --add --remove -z --stdin || :
fi 2>/dev/null

# git would store only a pointer to a nested repository. An entry below it makes git see a plain folder.
declare -A opened=() submodules=()
open_up() {
  opened[$1]=1
  git update-index --add --replace --cacheinfo "100644,$(git hash-object /dev/null),$1/.hive-placeholder"
}
if [[ -f .gitmodules ]]; then
  while IFS= read -r -d '' entry; do submodules[${entry#*$'\n'}]=1; done \
    < <(git config --file .gitmodules --null --get-regexp '^submodule\..*\.path$' 2>/dev/null)
fi
has_own_work() (
  unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
  [[ ! -e $1/.git || -n $(git -C "$1" status --porcelain 2>&1; git -C "$1" rev-list -1 --all --not --remotes --tags 2>&1) ]]
)
while IFS= read -r -d '' entry; do
  path=${entry#*$'\t'}
  if [[ -L $path || ! -d $path || -z $(ls -A -- "$path") ]]; then
    continue
  elif [[ -z ${submodules[$path]-} ]]; then
    open_up "$path"
  elif has_own_work "$path"; then
    printf 'left changes inside the submodule %q\n' "$path"
  fi
done < <(git ls-files --stage -z | grep -z '^160000 ')
while mapfile -d '' nested < <(git ls-files -z --others --exclude-standard 2>/dev/null | grep -z '/$'); do
  before=${#opened[*]}
  for path in "${nested[@]}"; do [[ -n ${opened[${path%/}]-} ]] || open_up "${path%/}"; done
  ((${#opened[*]} > before)) || break
done

git add --all --ignore-errors 2>"$out/errors" || (($? == 1)) || { cat "$out/errors" >&2; exit 1; }
grep -m 5 -E '^error: (open|invalid path)|could not open directory' "$out/errors" | sed -E 's/^[a-z]+:/left/' || :
tree=$(git write-tree --missing-ok)
echo "tree $tree"
[[ -z $head ]] || echo "head $head"

# Commits that only another branch or a stash holds.
others=()
while read -r tip name; do
  if [[ -n $({ echo "$tip"; sed 's/^/^/' "$out/tips"; } | git rev-list -1 --ignore-missing --stdin ${head:+"^$head"}) ]]; then
    others+=("$tip")
    echo "other $tip $name"
  fi
done < <({
  git for-each-ref --format='%(objectname) branch %(refname:lstrip=2)' refs/heads
  git rev-list --walk-reflogs refs/stash -- | sed 's/$/ stash/'
} 2>/dev/null | grep -v -F -f "$out/tips")

# This commit only tells git what the host already has. The host makes the real one.
carrier=$(git commit-tree -m carrier ${start:+-p "$start"} "$tree")
git rev-list --objects --missing=allow-any "$carrier" $head "${others[@]}" ${start:+"^$start"} -- | sed "/^$carrier/d" |
  git pack-objects --quiet --stdout --delta-base-offset >&3
