package networking

import (
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// statePrefix starts the annotations that hold an IngressState.
const statePrefix = "status.io.berth/"

// IngressState is what the controller has found, for which Kubernetes' status has no field. It is a stored format.
// It is kept in annotations, which kubectl describe shows. Like the status, only a write to that subresource changes them.
type IngressState struct {
	// Hosts are those that the Ingress has been granted. It is served for no others.
	Hosts []string
	// Secrets are the ones that the nodes may read for it, each as NAME@RESOURCEVERSION.
	Secrets []string
	// ACMEAccount has the thumbprint of the key for which the nodes answer challenges.
	ACMEAccount []string
	// The rest are sentences. Problems need somebody's help, and what is Waiting may end by itself.
	Certificates, Problems, Waiting []string
}

func (s *IngressState) annotations() map[string]*[]string {
	return map[string]*[]string{
		statePrefix + "hosts":        &s.Hosts,
		statePrefix + "secrets":      &s.Secrets,
		statePrefix + "acme-account": &s.ACMEAccount,
		statePrefix + "certificates": &s.Certificates,
		statePrefix + "problems":     &s.Problems,
		statePrefix + "waiting":      &s.Waiting,
	}
}

// StateOf is zero for an Ingress that Berth does not serve.
func StateOf(ingress *networkingv1.Ingress) (state IngressState) {
	for key, lines := range state.annotations() {
		if text := ingress.Annotations[key]; text != "" {
			*lines = strings.Split(text, "\n")
		}
	}
	return state
}

// WriteTo replaces the state that an Ingress has.
func (s IngressState) WriteTo(ingress *networkingv1.Ingress) {
	for key, lines := range s.annotations() {
		delete(ingress.Annotations, key)
		if len(*lines) > 0 {
			metav1.SetMetaDataAnnotation(&ingress.ObjectMeta, key, strings.Join(*lines, "\n"))
		}
	}
}

// SecretVersions has the resource version of each of the Secrets, by name.
func (s IngressState) SecretVersions() map[string]string {
	versions := map[string]string{}
	for _, secret := range s.Secrets {
		name, version, _ := strings.Cut(secret, "@")
		versions[name] = version
	}
	return versions
}
