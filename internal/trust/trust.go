// Package trust is what the agent and Berth's control plane agree on to know each other.
package trust

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
)

// The subjects of client certificates. A node's are Kubernetes' own.
const (
	NodeUserPrefix = "system:node:"
	NodeGroup      = "system:nodes"
	// ControlPlaneUser is the common name with which the control plane calls an agent's port.
	ControlPlaneUser = "berth:controlplane"
)

// CertificatesPath takes a POST of a Request as JSON and answers with a Response, or with a metav1.Status.
const CertificatesPath = "/berth/v1/certificates"

// Usage is what a certificate is for.
type Usage string

const (
	// Client lets an agent call the API as its node. It is given for a join token, or renewed for that node.
	Client Usage = "client"
	// Serving is for the agent's port, under ServerName alone. It is given to that node or to an administrator.
	Serving Usage = "serving"
)

// Request asks for a certificate.
type Request struct {
	Node  string `json:"node"`
	Usage Usage  `json:"usage"`
	// CSR is PEM, and only its key counts. A node keeps its client key for life: its name is bound to that key.
	CSR string `json:"csr"`
}

// Response holds a certificate as PEM.
type Response struct {
	Certificate string `json:"certificate"`
}

// ServerName is the name by which the control plane verifies a node's port. No certificate of a node
// holds an address, so none can pass for the control plane or for another node.
func ServerName(node string) string {
	return fmt.Sprintf("%.16x.node.berth.internal", sha256.Sum256([]byte(node)))
}

// Hash pins a CA in a join command. The control plane sends its CA in every TLS handshake, after its own certificate.
func Hash(ca *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(ca.RawSubjectPublicKeyInfo))
}
