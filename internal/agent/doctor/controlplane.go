package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/certificate"
	"berth/internal/agent/network/clustercache"
	"berth/status"
)

// server is what the API server has answered.
type server struct {
	apiclient.Greeting
	// greetErr is that of reaching it, and nodeErr that of asking for this Node.
	greetErr, nodeErr error
	// unready are the faults of some of the control plane's servers, if it has several.
	unready []error
	// podRange is the Node's, if it has one.
	podRange netip.Prefix
	// conditions are the Node's.
	conditions []v1.NodeCondition
	// encrypts means that the control plane has --wireguard.
	encrypts bool
}

func (m Machine) askServer(ctx context.Context) (s server) {
	if m.Kubeconfig == "" {
		// To a user, the credentials that join has stored look the same as none.
		if _, err := os.Stat(certificate.Kubeconfig(m.Root)); deniedToUser(err) {
			s.greetErr = err
		}
		return s
	}
	// Kubernetes' libraries repeat in their own log the errors that they return.
	ctx = klog.NewContext(ctx, logr.Discard())
	client := apiclient.New(m.Kubeconfig)
	if m.Kubeconfig == certificate.Kubeconfig(m.Root) {
		// The agent does without a damaged file too.
		known, _, _ := certificate.Servers(m.Root).Load()
		client.UseServers(known)
		s.unready = client.ChooseServer()
	}
	s.Greeting, s.greetErr = client.Greet(ctx)
	if s.greetErr == nil {
		// The calls for the Node report a failure.
		network, _, _ := client.Network(ctx)
		s.encrypts = network.WireGuard
		// A node may read any Node, but only its own Lease.
		_, s.nodeErr = client.NodeLeases().Get(ctx, m.NodeName)
		if s.nodeErr == nil || apierrors.IsNotFound(s.nodeErr) {
			var node *v1.Node
			node, s.nodeErr = client.Nodes().Get(ctx, m.NodeName)
			if s.nodeErr == nil {
				s.podRange, s.conditions = clustercache.PeerOf(node).Range, node.Status.Conditions
			}
		}
	}
	return s
}

// underBerth goes by the server's answer, or else by whether the credentials came from a join to Berth.
func (e examination) underBerth() bool {
	if s := e.server(); s.Version != "" {
		return s.IsBerth()
	}
	return e.Kubeconfig == certificate.Kubeconfig(e.Root) && certificate.ClientCAFile(e.Root) == ""
}

func (e examination) servesCluster() bool {
	return e.Kubeconfig != "" && e.ClusterNetwork.Serves(e.underBerth())
}

func (e examination) checkControlPlane() []Finding {
	s := e.server()
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](s.greetErr)
	who := fmt.Sprintf("%s at %s", cmp.Or(s.Version, "the server"), s.Server)
	switch {
	case deniedToUser(s.greetErr), !isRoot() && s.greetErr != nil && s.Server == "" && isUnreadable(e.Kubeconfig):
		return needsRoot("the node's credentials, if it has any")
	case e.Kubeconfig == "":
		return fine("none: the node has not joined a cluster")
	case s.greetErr != nil && s.Server == "":
		return failedWith(s.greetErr, "fix "+e.Kubeconfig)
	case distrusted:
		return failed(fmt.Sprintf("%s is not trusted: %v", who, s.greetErr), "check the clock and the control plane's --tls-san; if it has new keys, run berth-agent join again")
	case s.greetErr != nil:
		return failed(fmt.Sprintf("%s does not answer: %v", who, s.greetErr),
			"start the control plane, and open its port to this node; if it has a new address that this node has not heard of, run berth-agent join again")
	case apierrors.IsForbidden(s.nodeErr):
		return failed(fmt.Sprintf("%s does not let these credentials act as node %s", who, e.NodeName),
			"set --hostname-override to the name that they were made for, or run berth-agent join again")
	case apierrors.IsNotFound(s.nodeErr) && s.Version != "":
		return fine(fmt.Sprintf("%s accepts the credentials; the agent will register node %s", who, e.NodeName))
	case s.nodeErr != nil:
		return failedWith(fmt.Errorf("%s: %w", who, s.nodeErr), "see the control plane's log")
	}
	findings := fine(fmt.Sprintf("%s accepts the credentials, and knows node %s", who, e.NodeName))
	for _, fault := range s.unready {
		findings = append(findings, warning(fmt.Sprintf("a server of the control plane is not ready: %v", fault), "start that server, and open its port to this node")...)
	}
	if problem := status.NoPathToPeers().In(s.conditions); problem != nil {
		findings = append(findings, failedWith(problem, "see kubectl describe node "+e.NodeName)...)
	}
	return findings
}

// isUnreadable is needed as client-go turns the cause into text.
func isUnreadable(path string) bool {
	_, err := os.ReadFile(path)
	return deniedToUser(err)
}
