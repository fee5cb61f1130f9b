#!/bin/sh
# Runs every static check, and fails at the end if any did.  Usage: scripts/lint.sh ENVIRONMENT
set -eu
bin=$(cd "$1/bin" && pwd)
cd "$(dirname "$0")/.."
root=$PWD
status=0

"$bin/ruff" check . || status=1
"$bin/ruff" format --check . || status=1

# mypy and import-linter cannot follow setup.py's folder mapping, so they read a copy laid out as installed.
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
cp -Rp headwater pyproject.toml "$tree"
cp -Rp components pipelines "$tree/headwater"
cd "$tree"
"$bin/mypy" --cache-dir "$root/.mypy_cache" --package headwater || status=1
"$bin/lint-imports" --no-cache >imports.log || { cat imports.log; status=1; }
tail -n 1 imports.log

exit $status
