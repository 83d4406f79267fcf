#!/usr/bin/env bash
# Prints the version of this checkout: that of its tag vX.Y.Z, with the number of commits since and the last one's hash.
set -euo pipefail
cd "$(dirname "$0")/.."
declare tag commits

if ! git rev-parse --verify --quiet HEAD >/dev/null 2>&1; then
	echo 0.0.0
	exit
fi
tag=$(git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null || true)
commits=$(git rev-list --count "${tag:+$tag..}HEAD")
tag=${tag:-v0.0.0}
# Both dpkg and rpm put 1.0.0~rc1 before 1.0.0.
tag=${tag//-/\~}
if ((commits == 0)); then echo "${tag#v}"; else echo "${tag#v}+$commits.g$(git rev-parse --short HEAD)"; fi
