#!/usr/bin/env bash
# Runs each fuzz target in turn, as go test takes only one at a time. Usage: fuzz.sh TIME [REGEXP]
set -euo pipefail
cd "$(dirname "$0")/.."

declare -r time=$1 pick=${2:-.}
declare -i status=0 ran=0
while IFS=: read -r file target; do
	[[ $target =~ $pick ]] || continue
	ran+=1
	echo "== ${file%/*} ${target#func }"
	# Minimizing each new input would take most of a short run.
	CGO_ENABLED=0 "${GO:-go}" test -vet=off -run '^$' -fuzz "^${target#func }\$" -fuzztime "$time" -fuzzminimizetime 2s "${file%/*}" || status=1
done < <(grep -rEo --include='*_test.go' '^func Fuzz\w+' . | sort)
((ran > 0)) || { echo "No fuzz target matches $pick." >&2; exit 2; }
exit "$status"
