package visitor

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"berth/internal/helper/routing/routingtest"
)

// Ingress is a manifest that leads a host to port 80 of a Service. inMetadata and inSpec are more fields, each with a comma before it.
func Ingress(name, host, service, inMetadata, inSpec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s %s}, spec: {rules: [{host: %q, "+
		"http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}]}}] %s}}\n", name, inMetadata, host, service, inSpec)
}

// TLSSecret is the manifest of a new certificate, which it adds to roots.
func TLSSecret(t *testing.T, roots *x509.CertPool, name string, hosts ...string) string {
	certificate, key := routingtest.Certificate(t, time.Now().Add(30*24*time.Hour), hosts...)
	roots.AppendCertsFromPEM(certificate)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: %s}, data: {tls.crt: %s, tls.key: %s}}\n", name, encode(certificate), encode(key))
}
