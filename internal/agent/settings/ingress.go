package settings

import (
	"fmt"
	"net/netip"

	"github.com/spf13/pflag"

	"berth/internal/controller/ingresses/acme"
)

// ingressSettings concern the Ingresses that the node serves.
type ingressSettings struct {
	// ACME is for those of the node's own manifests. A cluster's have the control plane's.
	ACME              acme.Settings
	trustedProxyTexts []string
	TrustedProxies    []netip.Prefix
}

func (s *ingressSettings) register(flags *pflag.FlagSet) {
	s.ACME.AddFlags(flags)
	flags.StringSliceVar(&s.trustedProxyTexts, "ingress-trusted-proxies", nil, "the `ranges` of proxies in front of the node, whose X-Forwarded-For and X-Forwarded-Proto the Ingress believes")
}

func (s *ingressSettings) complete() error {
	for _, text := range s.trustedProxyTexts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return fmt.Errorf("--ingress-trusted-proxies has %q; write ranges such as 192.0.2.0/24, or 192.0.2.7/32 for one address", text)
		}
		s.TrustedProxies = append(s.TrustedProxies, prefix)
	}
	return s.ACME.Validate()
}
