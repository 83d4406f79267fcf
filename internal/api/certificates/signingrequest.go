// Package certificates has the validation and columns of the API group certificates.k8s.io.
package certificates

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

const minExpirationSeconds = 600

type signingRequest = *certificatesv1.CertificateSigningRequest

// SigningRequests returns the catalogue entry.
func SigningRequests() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: certificatesv1.SchemeGroupVersion.WithResource("certificatesigningrequests"),
		Kind:                 "CertificateSigningRequest",
		ShortNames:           []string{"csr"},
		UnconditionalUpdate:  true,
	}, &certificatesv1.CertificateSigningRequest{}, &certificatesv1.CertificateSigningRequestList{}, catalog.Rules[signingRequest]{
		ValidateName:  func(name string, _ bool) []string { return content.IsPathSegmentName(name) },
		PrepareCreate: func(request signingRequest) { request.Status = certificatesv1.CertificateSigningRequestStatus{} },
		PrepareUpdate: func(request, old signingRequest) {
			request.Spec = old.Spec
			request.Status = old.Status
		},
		ValidateCreate: validateSpec,
		PrepareStatus:  prepareStatus,
		ValidateStatus: validateSigning,
		Fields:         func(request signingRequest) fields.Set { return fields.Set{"spec.signerName": request.Spec.SignerName} },
		Columns: []columns.Column[signingRequest]{
			columns.Name[signingRequest](),
			columns.Age[signingRequest](),
			columns.Text("SignerName", "Who is to sign it.", func(request signingRequest) string { return request.Spec.SignerName }),
			columns.Text("Requestor", "Who has asked for it.", func(request signingRequest) string { return request.Spec.Username }),
			columns.Text("RequestedDuration", "How long the certificate is to last.", func(request signingRequest) string {
				if request.Spec.ExpirationSeconds == nil {
					return columns.None
				}
				return duration.HumanDuration(time.Duration(*request.Spec.ExpirationSeconds) * time.Second)
			}),
			columns.Text("Condition", "How far it has come.", progress),
		},
	})
}

func progress(request signingRequest) string {
	var steps []string
	for _, kind := range []certificatesv1.RequestConditionType{certificatesv1.CertificateDenied, certificatesv1.CertificateApproved} {
		if Has(request, kind) {
			steps = append(steps, string(kind))
		}
	}
	text := cmp.Or(strings.Join(steps, ","), "Pending")
	if Has(request, certificatesv1.CertificateFailed) {
		text += ",Failed"
	}
	if len(request.Status.Certificate) > 0 {
		text += ",Issued"
	}
	return text
}

// Parse decodes spec.request, and checks its signature.
func Parse(request []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("it is no PEM block of the type CERTIFICATE REQUEST")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("parsing it: %w", err)
	}
	if err := parsed.CheckSignature(); err != nil {
		return nil, fmt.Errorf("checking its signature: %w", err)
	}
	return parsed, nil
}

func validateSpec(c *apifield.Checker, request signingRequest) {
	at := field.NewPath("spec")
	spec := request.Spec
	if _, err := Parse(spec.Request); err != nil {
		// People paste their private key by mistake.
		c.Add(field.Invalid(at.Child("request"), field.OmitValueType{}, err.Error()))
	}
	c.Named(at.Child("signerName"), spec.SignerName, isSignerName)
	if seconds := spec.ExpirationSeconds; seconds != nil {
		apifield.InvalidIf(c, *seconds < minExpirationSeconds, at.Child("expirationSeconds"), *seconds, fmt.Sprint("must be at least ", minExpirationSeconds))
	}
	c.RequireIf(len(spec.Usages) == 0, at.Child("usages"), `a user needs "client auth"`)
	known := strings.Split("signing,digital signature,content commitment,key encipherment,key agreement,data encipherment,cert sign,crl sign,"+
		"encipher only,decipher only,any,server auth,client auth,code signing,email protection,s/mime,ipsec end system,ipsec tunnel,ipsec user,"+
		"timestamping,ocsp signing,microsoft sgc,netscape sgc", ",")
	seen := sets.New[string]()
	for i, usage := range spec.Usages {
		apifield.OneOf(c, at.Child("usages").Index(i), string(usage), known...)
		c.Unique(at.Child("usages").Index(i), string(usage), seen)
	}
}

func isSignerName(name string) []string {
	domain, path, _ := strings.Cut(name, "/")
	badPart := func(part string) bool { return len(validation.IsDNS1123Subdomain(part)) > 0 }
	badLabel := func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 }
	labels := strings.Split(domain, ".")
	badDomain := len(labels) < 2 || badPart(domain) || slices.ContainsFunc(labels, badLabel)
	switch {
	case name == "kubernetes.io/legacy-unknown":
		return []string{"is no longer a signer; a user's is " + certificatesv1.KubeAPIServerClientSignerName}
	case badDomain || len(name) > 571 || slices.ContainsFunc(strings.Split(path, "."), badPart):
		return []string{"must be a domain and a name, as in example.com/signer"}
	}
	return nil
}
