package host

import (
	"strings"
	"sync"
)

// Unanswered fails the test unless a connection to each URL times out. The URLs are tried side by side.
func (h *Host) Unanswered(what string, get func(url string) (string, error), urls ...string) {
	h.T.Helper()
	answers, errs := make([]string, len(urls)), make([]error, len(urls))
	var trying sync.WaitGroup
	for i, url := range urls {
		trying.Go(func() { answers[i], errs[i] = get(url) })
	}
	trying.Wait()
	for i, err := range errs {
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), "timeout") {
			h.T.Errorf("%s: %s gives %q (%v), and should time out", what, urls[i], answers[i], err)
		}
	}
}

// UseLegacyIPTables must come before anything that sets a rule, such as Docker.
func (h *Host) UseLegacyIPTables() {
	h.Shell(`for name in iptables iptables-save iptables-restore; do ln -sf /usr/sbin/xtables-legacy-multi "/etc/alternatives/$name"; done`)
	h.Contains(h.Run("iptables", "--version"), "legacy")
}

// installFirewalls gives the machine the files of firewalld and ufw. It must come before any other mount below /usr.
func (h *Host) installFirewalls() {
	h.Shell(`mount -t overlay -o "lowerdir=$1/usr:/usr" overlay /usr
		cp -a "$1/etc/." /etc/`, Program("firewalls"))
}

// StartFirewalld starts it with its default rules.
func (h *Host) StartFirewalld() {
	h.T.Helper()
	h.installFirewalls()
	h.Shell("mkdir /run/dbus; dbus-daemon --system --nopidfile --nosyslog --fork")
	h.Start("firewalld", "--nofork", "--nopid", "--log-target=console")
	h.Eventually(func() error {
		_, err := h.Try("firewall-cmd", "--state")
		return err
	})
}

// EnableUFW enables it with its default rules.
func (h *Host) EnableUFW() {
	h.T.Helper()
	h.installFirewalls()
	// Its settings for the kernel are not all of a network namespace.
	h.Shell(`cp /usr/share/ufw/iptables/*.rules /usr/share/ufw/ufw.conf /etc/ufw/; : >/etc/ufw/sysctl.conf; ufw --force enable`)
}

// DropIPTablesExtensions makes iptables-restore fail as it does without the kernel's extension modules.
func (h *Host) DropIPTablesExtensions() {
	h.Write("/etc/no-extensions", `#!/bin/sh
		input=$(cat)
		case $input in *" -m "* | *MASQUERADE*)
			echo 'Warning: Extension comment revision 0 not supported, missing kernel module?' >&2
			exit 4
		esac
		echo "$input" | exec /usr/sbin/iptables-nft-restore "$@"`)
	h.Shell("chmod +x /etc/no-extensions; ln -sf /etc/no-extensions /etc/alternatives/iptables-restore")
}
