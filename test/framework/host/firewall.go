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
