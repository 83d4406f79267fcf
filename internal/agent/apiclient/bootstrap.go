package apiclient

import (
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// NewBootstrap returns a client for a node that has no kubeconfig yet.
func NewBootstrap(config *rest.Config) *Client { return &Client{fixed: config} }

// SigningRequests ask Kubernetes for certificates.
func (c *Client) SigningRequests() Resource[*certificatesv1.CertificateSigningRequest] {
	return Resource[*certificatesv1.CertificateSigningRequest]{c, "/apis/certificates.k8s.io/v1", "", "certificatesigningrequests"}
}

// addSigningRequests leaves out the group's other kinds, which would add to the program.
func addSigningRequests(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(certificatesv1.SchemeGroupVersion, &certificatesv1.CertificateSigningRequest{})
	metav1.AddToGroupVersion(scheme, certificatesv1.SchemeGroupVersion)
	return nil
}
