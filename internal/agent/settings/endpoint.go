package settings

import "github.com/spf13/pflag"

// endpointSettings concern the status endpoint.
type endpointSettings struct {
	StatusAddr  string
	StatusHosts []string
	Profiling   bool
}

func (s *endpointSettings) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.StatusAddr, "status-addr", "127.0.0.1:10255", "address of the read-only status endpoint")
	flags.StringSliceVar(&s.StatusHosts, "status-hosts", nil, "more `names` under which it answers, besides IP addresses, localhost and the node's own")
	flags.BoolVar(&s.Profiling, "profiling", false, "serve Go's profiles there, under /debug/pprof/")
}
