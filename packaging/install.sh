#!/bin/sh
# Installs a tree of Berth's files, or removes them again. The configuration is never replaced or removed.
# Usage: [DESTDIR=DIR] install.sh [install|uninstall] [TREE]
# TREE is by default the folder "files" beside this script, as in the tarballs.
set -eu
action=${1:-install}
case $action in
install | uninstall) ;;
*)
	echo "usage: $0 [install|uninstall]" >&2
	exit 2
	;;
esac
root=${DESTDIR:+$(realpath -m "$DESTDIR")}
cd "${2:-$(dirname "$0")/files}"
umask 022
# Those that have a service. The agent runs the others.
programs=$(find . -path '*/bin/berth-*' ! -name berth-helper ! -name berth-apparmor -type f -exec basename {} \;)
has() { echo "$programs" | grep -qx "$1"; }
live() { [ -z "$root" ] && [ -d /run/systemd/system ]; }

if [ "$action" = install ]; then
	find . -type f | while read -r file; do
		case $file in
		./etc/*) [ -e "$root/$file" ] || install -D -m 644 "$file" "$root/$file" ;;
		*/bin/berth-*) install -D -m 755 "$file" "$root/$file" ;;
		*) install -D -m 644 "$file" "$root/$file" ;;
		esac
	done
	if has berth-agent; then
		for folder in etc/berth/manifests var/lib/berth var/lib/berth/images; do
			[ -d "$root/$folder" ] || install -d -m 700 "$root/$folder"
		done
	fi
	live || exit 0
	if has berth-controlplane; then systemd-sysusers berth-controlplane.conf; fi
	systemctl daemon-reload
	for program in $programs; do
		systemctl try-restart "$program.service"
		systemctl --quiet is-enabled "$program.service" || echo "To run $program, now and at each boot: sudo systemctl enable --now $program"
	done
	exit 0
fi

if live; then
	for program in $programs; do systemctl --quiet disable --now "$program.service" || true; done
	if has berth-agent; then
		systemctl stop berth-shutdown.service 2>/dev/null || true
		agent=$(find . -path '*/bin/berth-agent')
		# Without the program, nothing could stop the pods gracefully later.
		if [ -x "/$agent" ]; then "/$agent" reset --keep-credentials; fi
	fi
fi
find . -type f ! -path './etc/*' | while read -r file; do rm -f "$root/$file"; done
find . -type d -name 'berth-*' | while read -r folder; do rmdir "$root/$folder" 2>/dev/null || true; done
if live; then systemctl daemon-reload; fi
