package trust

// A node needs no open port. It holds a GET of DialBackPath, whose answer has a line with an ID for each connection that
// the control plane wants. A POST to DialBackPath/ID that upgrades to DialBackProtocol then becomes a connection to the agent's port,
// with that port's own TLS and checks inside.
const (
	// DialBackPrefix begins every DialBackPath.
	DialBackPrefix = "/berth/v1/dial-back/"
	// DialBackProtocol is in the Upgrade header.
	DialBackProtocol = "berth-dial-back"
)

// DialBackPath is for that node alone.
func DialBackPath(node string) string { return DialBackPrefix + node }
