package apiclient

import (
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"

	"berth/internal/statefile"
)

// maxServers bounds the probes of one failover.
const maxServers = 32

// servers are those that the control plane has named as its own. Each must still show a certificate that the kubeconfig trusts.
type servers struct {
	mu   sync.Mutex
	urls []string
	// file has no path if they are not stored. heard is the last announcement that needs no more work.
	file  statefile.File[[]string]
	heard string
	log   *slog.Logger
	// joined marks the credentials of Berth's control plane.
	joined bool
	// moved, if set, is told the new HOST:PORT of the only server.
	moved func(host string) error
}

// KeepServers has the client start from the servers in a file, and store there those that it hears of.
func (c *Client) KeepServers(file statefile.File[[]string], log *slog.Logger) {
	urls, _, err := file.Load()
	if err != nil {
		log.Warn("the control plane's other servers are unknown until the kubeconfig's one answers", "error", err)
	}
	c.servers.mu.Lock()
	defer c.servers.mu.Unlock()
	c.servers.urls = urls
	c.servers.file = file
	c.servers.log = log
	c.servers.joined = true
}

// UseServers has the client start from these servers, beside the kubeconfig's.
func (c *Client) UseServers(urls []string) {
	c.servers.mu.Lock()
	defer c.servers.mu.Unlock()
	c.servers.urls = urls
	c.servers.joined = true
}

// OnNewAddress has the client report where the only server has been found, once that is no longer where the kubeconfig says.
func (c *Client) OnNewAddress(store func(host string) error) {
	c.servers.mu.Lock()
	defer c.servers.mu.Unlock()
	c.servers.moved = store
}

func (s *servers) ofBerth() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.joined
}

// replace takes a control plane's whole list. One server alone belongs in the kubeconfig.
func (s *servers) replace(urls []string) {
	if len(urls) > 1 {
		s.hear(strings.Join(urls, ","))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.urls, s.heard = nil, ""
	if s.file.Path != "" {
		// A server that is listed and gone costs only a probe.
		_ = s.file.Remove()
	}
}

// hear takes an answer's header. Without one the list stays, as the last server of several may not be the kubeconfig's.
func (s *servers) hear(announcement string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if announcement == "" || announcement == s.heard {
		return
	}
	urls := strings.Split(announcement, ",")
	slices.Sort(urls)
	// After a failure to save, the list is known and the announcement still unheard.
	if saved := s.heard != "" && slices.Equal(urls, s.urls); !saved && s.file.Path != "" {
		if err := s.file.SaveDurably(urls); err != nil {
			s.log.Debug("cannot store the control plane's servers", "error", err)
			announcement = ""
		}
	}
	s.urls, s.heard = urls, announcement
}

func (s *servers) hosts() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return hostsOf(s.urls)
}

// hostsOf returns the HOST:PORT of each that is reached over TLS.
func hostsOf(urls []string) (hosts []string) {
	for _, text := range urls {
		if parsed, err := url.Parse(text); err == nil && parsed.Scheme == "https" && parsed.Host != "" && len(hosts) < maxServers {
			hosts = append(hosts, parsed.Host)
		}
	}
	return hosts
}

func (s *servers) noteMove(from, to string, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.log == nil:
	case len(s.urls) > 0 || s.moved == nil:
		s.log.Warn("moved to another server of the control plane", "from", from, "to", to, "error", cause)
	default:
		s.log.Info("the control plane has a new address", "from", from, "to", to)
		if err := s.moved(to); err != nil {
			s.log.Warn("cannot store the control plane's new address", "error", err)
		}
	}
}
