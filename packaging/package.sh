#!/usr/bin/env bash
# Packs both programs. Usage: NFPM=PROGRAM VERSION=V ARCH=amd64|arm64 package.sh PROGRAMS_DIR OUTPUT_DIR deb|rpm|tar...
set -euo pipefail
declare here programs output work part name hook format
here=$(realpath "$(dirname "$0")")
programs=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
shift 2
NFPM=$(realpath "$(command -v "$NFPM")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

for part in agent controlplane; do
	name=berth-$part
	mkdir "$work/$part"
	cd "$work/$part"
	"$here/stage.sh" "$part" "$programs/$name" tree /usr
	for hook in "$here"/hooks/*.sh; do sed "s/@PACKAGE@/$name/" "$hook" >"$(basename "$hook")"; done
	for format; do
		if [[ $format == tar ]]; then
			mkdir "$name-$VERSION"
			"$here/stage.sh" "$part" "$programs/$name" "$name-$VERSION/files" /usr/local
			cp "$here/install.sh" "$name-$VERSION/"
			tar --owner=0 --group=0 --numeric-owner --sort=name -czf "$output/${name}_${VERSION}_linux_$ARCH.tar.gz" "$name-$VERSION"
		else
			"$NFPM" package --config "$here/$name.yaml" --packager "$format" --target "$output/"
		fi
	done
done
