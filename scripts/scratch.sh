# shellcheck shell=bash
# A folder that is gone at the end, and the main job for a program that has been installed.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

works_in_an_empty_folder() {
  (cd "$(mktemp -d -p "$scratch")" && "$1" init && "$1" run protocol.json && "$1" verify validation)
}
