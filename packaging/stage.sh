#!/usr/bin/env bash
# Lays out one program's files as they are installed.
# Usage: stage.sh agent|controlplane PROGRAM TREE PREFIX
# The same program for this machine must be in bin/, to print the completions. berth-helper and berth-apparmor must lie beside the agent.
set -euo pipefail
declare part=$1 program=$2 tree=$3 prefix=$4
declare name=berth-$part here usr=$tree$prefix
here=$(dirname "$0")
umask 022

# put PATH writes the standard input to a file.
put() { mkdir -p "$(dirname "$1")" && cat >"$1"; }
put_unit() { sed "s|/usr/bin/|$prefix/bin/|g" "$here/systemd/$1" | put "$usr/lib/systemd/system/$1"; }

install -D -m 755 "$program" "$usr/bin/$name"
put "$tree/etc/berth/$part.yaml" <"$here/config/$part.yaml"
put "$usr/share/doc/$name/copyright" <"$here/../LICENSE"
"$here/../bin/$name" completion bash | put "$usr/share/bash-completion/completions/$name"
"$here/../bin/$name" completion zsh | put "$usr/share/zsh/site-functions/_$name"
"$here/../bin/$name" completion fish | put "$usr/share/fish/vendor_completions.d/$name.fish"
put_unit "$name.service"
if [[ $part == agent ]]; then
	install -m 755 "$(dirname "$program")"/berth-{helper,apparmor} "$usr/bin/"
	put_unit berth-shutdown.service
	put_unit berth-.scope.d/shutdown.conf
	put_unit berth-.scope.d/memory.conf
else
	put_unit "$name-backup.service"
	put_unit "$name-backup.timer"
	put "$usr/lib/sysusers.d/$name.conf" <"$here/systemd/$name.sysusers"
fi
