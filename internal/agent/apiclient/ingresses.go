package apiclient

import networkingv1 "k8s.io/api/networking/v1"

// Ingresses are those of all namespaces.
func (c *Client) Ingresses() Resource[*networkingv1.Ingress] {
	return Resource[*networkingv1.Ingress]{c, "/apis/networking.k8s.io/v1", "", "ingresses"}
}
