#!/bin/sh
# Runs after a removal or upgrade. Only dpkg has "purge".
set -e
package=@PACKAGE@

if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
[ "$1" = purge ] || exit 0

rm -f "/etc/berth/.$package.removed"
if [ "$package" = berth-agent ]; then
	# The rest is the user's, or belongs to pods that could not be stopped.
	state=/var/lib/berth
	rm -rf --one-file-system "$state/kubeconfig" "$state/pki" "$state/sources"
	rm -f "$state/runtime.json" "$state/node.json" "$state/disk-usage.json" "$state/pulled-images.json" "$state/imported-images.json" "$state/image-grants.json" "$state/agent.lock" "$state/agent.sock"
	rmdir "$state/pods" "$state/images" "$state" 2>/dev/null || true
else
	rm -rf --one-file-system /var/lib/berth-controlplane
	rm -f /var/lib/systemd/timers/stamp-berth-controlplane-backup.timer
	# The names are CLUSTER-TIME.db. Each cluster's last one stays.
	backups=/var/lib/berth-controlplane-backups
	earlier=
	for file in "$backups"/????????-????????T??????.???Z.db; do
		[ -f "$file" ] || continue
		if [ "${earlier%-*}" = "${file%-*}" ]; then rm -f "$earlier"; fi
		earlier=$file
	done
	rmdir "$backups" 2>/dev/null || [ -z "$earlier" ] || echo "The last backup, which holds the cluster's keys, stays in $backups."
fi
rmdir /etc/berth 2>/dev/null || true
