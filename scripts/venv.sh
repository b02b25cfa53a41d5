# shellcheck shell=bash
# venv NAME PACKAGE...: makes .tools/NAME hold these packages, unless it already does.
venv() {
  local folder=".tools/$1"
  shift
  [ "$(cat "$folder/pins" 2>/dev/null)" = "$PWD $*" ] && return
  rm -rf "$folder"
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$PWD $*" >"$folder/pins"
}
