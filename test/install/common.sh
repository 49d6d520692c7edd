# shellcheck shell=bash
# Shared by the tests in this folder.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
top=$(realpath "$here/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Runs a command and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$*"$'\n'"$(tail -n 40 <<<"$output")"
}

# Makes a git repository of the working tree, so that changes not yet committed are tested too.
make_repository() {
  git init -q -b main "$1"
  git -C "$top" ls-files -z --cached --others --exclude-standard |
    tar -C "$top" --null --ignore-failed-read -T - -c | tar -C "$1" -x
  git -C "$1" add -A
  git -C "$1" -c user.name=test -c user.email=test@example.org commit -qm 'The working tree'
}

# exercise PREFIX [FOLDER...] uses an install while the checkout and the folders are out of reach.
exercise() {
  local kit=$work/kit
  rm -rf "$kit"
  mkdir -p "$kit/test"
  cp -r "$top"/test/{demo,isolated,stock} "$kit/test"
  cp -r "$here"/{exercise,consumer} "$kit"
  (cd "$kit" && test/isolated ./exercise "$1" "$top" "${@:2}")
}
