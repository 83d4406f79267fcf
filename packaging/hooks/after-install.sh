#!/bin/sh
# Runs after an install or upgrade. dpkg passes "configure" and any earlier version, and rpm the number of installed versions.
set -e
package=@PACKAGE@

case $1 in
configure | abort-remove | 1 | 2) ;;
*) exit 0 ;;
esac
if [ -e "/usr/lib/sysusers.d/$package.conf" ]; then systemd-sysusers "$package.conf"; fi
command -v systemctl >/dev/null || exit 0

# An upgrade keeps the administrator's choice of what is enabled and what runs.
action=try-restart
if [ "$1" = 1 ] || [ "$1" = abort-remove ] || { [ "$1" = configure ] && [ -z "$2" ]; } || [ -e "/etc/berth/.$package.removed" ]; then
	action=restart
	systemctl --quiet enable "$package.service" || action=try-restart
	rm -f "/etc/berth/.$package.removed"
fi

[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
# deb-systemd-invoke obeys policy-rc.d.
invoke=$(command -v deb-systemd-invoke || echo systemctl)
"$invoke" "$action" "$package.service" || echo "$package did not start. See: journalctl -u $package" >&2
