#!/usr/bin/env bash
# Runs tests on the containerd release that go.mod names, built from its Go module. Run make test-programs first.
# Usage: test-containerd2.sh [ARGUMENTS OF go test]; the default is the runtimes' contract suite.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -r go=${GO:-go} module=github.com/containerd/containerd/v2
declare version
version=$("$go" list -m -f '{{.Version}}' "$module")
declare -r dir=$PWD/bin/containerd-$version
export CGO_ENABLED=0

[[ -x bin/workload ]] || { echo "Run make test-programs first." >&2 && exit 1; }
if [[ ! -x $dir/containerd || ! -x $dir/containerd-shim-runc-v2 ]]; then
	echo "Building containerd $version in $dir."
	# With @version, Go follows containerd's go.mod and leaves ours alone. The tags drop plugins that Berth never calls.
	GOBIN=$dir nice "$go" install -tags no_cri,no_btrfs,no_devmapper,no_zfs,no_tracing \
		"$module/cmd/containerd@$version" "$module/cmd/containerd-shim-runc-v2@$version"
fi

declare as_root=env
((EUID == 0)) || as_root="sudo env"
(($# > 0)) || set -- ./test/contract
# Each test host asks its daemon for the version, and fails on any other.
"$go" test -vet=off -count=1 -p 1 -parallel "${PARALLEL:-4}" -timeout 25m -skip /docker \
	-exec "$as_root 'PATH=$dir:$PATH:/usr/sbin:/sbin' 'BERTH_TEST_BIN=$PWD/bin' BERTH_TEST_CONTAINERD_VERSION=${version#v}" "$@"
