// Package resolvconf reads and writes the format of /etc/resolv.conf.
package resolvconf

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// Config is what a resolver file says.
type Config struct {
	Servers, Searches, Options []string
}

// Read takes a missing file for an empty one, as resolvers do.
func Read(path string) (Config, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, fmt.Errorf("reading the node's resolver settings: %w", err)
	}
	return Parse(string(content)), nil
}

// Parse passes over what it does not know.
func Parse(text string) Config {
	var config Config
	for line := range strings.Lines(text) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			config.Servers = append(config.Servers, words[1])
		case "search", "domain":
			config.Searches = slices.DeleteFunc(words[1:], func(domain string) bool { return domain == "." })
		case "options":
			config.Options = append(config.Options, words[1:]...)
		}
	}
	return config
}

// Addresses are those of the servers that have a valid one.
func (c Config) Addresses() (servers []netip.AddrPort) {
	for _, server := range c.Servers {
		if address, err := netip.ParseAddr(server); err == nil {
			servers = append(servers, netip.AddrPortFrom(address, 53))
		}
	}
	return servers
}

func (c Config) String() string {
	var text strings.Builder
	for _, server := range c.Servers {
		fmt.Fprintln(&text, "nameserver", server)
	}
	if len(c.Searches) > 0 {
		fmt.Fprintln(&text, "search", strings.Join(c.Searches, " "))
	}
	if len(c.Options) > 0 {
		fmt.Fprintln(&text, "options", strings.Join(c.Options, " "))
	}
	return text.String()
}
