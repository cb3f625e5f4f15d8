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

need_chromium() {
  need "${ERPSYNC_TEST_CHROMIUM:-chromium}" "Chromium, or name its program in ERPSYNC_TEST_CHROMIUM"
}

# Debian keeps the server's programs off the PATH.
find_postgres() {
  local folder
  for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done
  need initdb "the PostgreSQL server, version 14 or newer"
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

# Whatever the caller's own AWS set-up is, no test can reach a real account.
use_no_aws_account() {
  unset AWS_PROFILE AWS_SESSION_TOKEN "${!AWS_ENDPOINT_URL_@}"
  export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1 AWS_DEFAULT_REGION=us-east-1
  export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null AWS_EC2_METADATA_DISABLED=true
  export AWS_ENDPOINT_URL=http://127.0.0.1:4566
}
