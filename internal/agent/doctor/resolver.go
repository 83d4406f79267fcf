package doctor

import "berth/internal/agent/host/resolver"

// checkResolver only warns, as a machine may be offline on purpose.
func (e examination) checkResolver() []Finding {
	if e.ResolvConf == "" {
		return fine("pods inherit no name server, as --resolv-conf is empty")
	}
	err := (&resolver.File{Path: e.ResolvConf}).Check()
	if deniedToUser(err) {
		return needsRoot(e.ResolvConf)
	}
	if err != nil {
		findings := failedWith(err, "make "+e.ResolvConf+" readable")
		findings[0].Outcome = Warning
		return findings
	}
	return fine("pods inherit the name servers of " + e.ResolvConf)
}
