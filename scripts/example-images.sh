#!/usr/bin/env bash
# Writes the archives of the examples' two images, from the built programs and this machine's Redis.
# Usage: example-images.sh BIN_DIR ARCHIVE_DIR
set -euo pipefail

readonly bin=$1 archives=$2
scratch=$(mktemp -d)
readonly scratch
trap 'rm -r "$scratch"' EXIT

# Debian's redis-tools has the server under this name, and starts no service.
ln -s "$(command -v redis-server || command -v redis-check-rdb)" "$scratch/redis-server"
mkdir -p "$archives"
"$bin/mkimage" localhost/berth-example-web:1 "$archives/web.tar" "$bin/example-web"
"$bin/mkimage" localhost/berth-example-redis:1 "$archives/redis.tar" "$scratch/redis-server" "$(command -v redis-cli)"
