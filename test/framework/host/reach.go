package host

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Attempt is a connection, and whether a firewall must drop it.
type Attempt struct {
	what    string
	try     func() (string, error)
	dropped bool
}

// Reaches is an attempt that must be answered. Its target is a URL, or ADDRESS:PORT for a datagram from a workload.
func (h *Host) Reaches(workload, target string) Attempt {
	route := "udp"
	if strings.Contains(target, "://") {
		route = "get"
	}
	return Attempt{what: workload + " to " + target, try: func() (string, error) { return h.Evidence.Try(workload, route, target) }}
}

// Fetches is Reaches for any other client.
func Fetches(who string, get func(url string) (string, error), url string) Attempt {
	return Attempt{what: who + " to " + url, try: func() (string, error) { return get(url) }}
}

// Not is the attempt as one that must time out.
func Not(attempt Attempt) Attempt {
	attempt.dropped = true
	return attempt
}

// Outcomes makes all attempts at once, and names those that end otherwise than they must.
func Outcomes(attempts ...Attempt) error {
	errs := make([]error, len(attempts))
	var trying sync.WaitGroup
	for i, attempt := range attempts {
		trying.Go(func() {
			answer, err := attempt.try()
			timedOut := err != nil && strings.Contains(strings.ToLower(answer+err.Error()), "timeout")
			if attempt.dropped && !timedOut {
				errs[i] = fmt.Errorf("%s gives %q (%v), and should time out", attempt.what, answer, err)
			} else if !attempt.dropped && err != nil {
				errs[i] = fmt.Errorf("%s: %s: %w", attempt.what, answer, err)
			}
		})
	}
	trying.Wait()
	return errors.Join(errs...)
}

// AwaitOutcomes waits until one round of the attempts ends as it must.
func (h *Host) AwaitOutcomes(attempts ...Attempt) {
	h.T.Helper()
	h.Eventually(func() error { return Outcomes(attempts...) })
}

// Policy is the manifest of a NetworkPolicy. spec is the inside of a YAML flow mapping.
func Policy(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

// FromIngress is the spec of the policy with which docs/network-policy.md lets the Ingress reach the port http of the app web.
const FromIngress = `podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: http}], from: [{
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {app.kubernetes.io/name: berth-ingress}}}]}]`

// IngressTo is the manifest of an Ingress that sends every request to port 80 of a Service.
func IngressTo(service string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {defaultBackend: {service: {name: %[1]s, port: {number: 80}}}}}\n", service)
}

// InPodNetwork runs work so that the sockets which it opens are those of a pod on containerd.
func (h *Host) InPodNetwork(uid types.UID, work func() error) error {
	return inNetwork(h.Path("/run/berth/sandboxes/"+string(uid)+"/net"), work)
}
