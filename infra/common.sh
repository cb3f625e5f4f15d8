# shellcheck shell=bash
# Sourced by the other scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
export NODE_PATH=$tools/node/node_modules

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# need PROGRAM WHAT_TO_INSTALL
need() {
  command -v "$1" >/dev/null || fail "$1 is missing; install $2"
}

need_tool() {
  [[ -f $tools/$1/.installed ]] || fail "$tools/$1 is not installed; run $root/infra/install-tools"
}

step() {
  echo "==> $*" >&2
}

# macOS has only shasum.
sha256() {
  if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum --algorithm 256 "$@"; fi
}
