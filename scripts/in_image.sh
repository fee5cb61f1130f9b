#!/bin/sh
# Runs a shell command in a throwaway container.  Usage: scripts/in_image.sh docker|podman|buildah IMAGE COMMAND
set -eu
if [ "$1" != buildah ]; then
  exec "$1" run --rm --pull never --entrypoint sh "$2" -c "$3"
fi
container=$(buildah from --pull-never "$2")
trap 'buildah rm "$container" >/dev/null' EXIT
buildah run "$container" -- sh -c "$3"
