package certificates

import (
	"bytes"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

type condition = certificatesv1.CertificateSigningRequestCondition

// Has reports whether a request has a condition.
func Has(request signingRequest, kind certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(request.Status.Conditions, func(c condition) bool { return c.Type == kind })
}

func isDecision(c condition) bool {
	return c.Type == certificatesv1.CertificateApproved || c.Type == certificatesv1.CertificateDenied
}

// prepareStatus undoes an edit of an approval or a denial, which takes another right.
func prepareStatus(request, old signingRequest) {
	request.Spec = old.Spec
	for _, stored := range old.Status.Conditions {
		if !isDecision(stored) {
			continue
		}
		if i := slices.IndexFunc(request.Status.Conditions, func(c condition) bool { return c.Type == stored.Type }); i >= 0 {
			request.Status.Conditions[i] = stored
		}
	}
	stampConditions(request, old)
}

// validateSigning has the rules of the subresource status, through which nobody may decide.
func validateSigning(c *apifield.Checker, request, old signingRequest) {
	for _, kind := range []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied} {
		c.ForbidIf(Has(request, kind) && !Has(old, kind), field.NewPath("status", "conditions"), "the condition "+string(kind)+" is added through the subresource approval")
	}
	validateStatus(c, request, old)
}

// Approval has the rules of that subresource.
func Approval() catalog.Status {
	return catalog.Status{
		Prepare: func(object, stored catalog.Object) {
			request, old := object.(signingRequest), stored.(signingRequest)
			request.Spec = old.Spec
			request.Status.Certificate = old.Status.Certificate
			stampConditions(request, old)
		},
		Validate: func(object, old catalog.Object) field.ErrorList {
			c := &apifield.Checker{Errors: apivalidation.ValidateObjectMetaAccessorUpdate(object, old, field.NewPath("metadata"))}
			validateStatus(c, object.(signingRequest), old.(signingRequest))
			return c.Errors
		},
	}
}

func stampConditions(request, old signingRequest) {
	since := map[certificatesv1.RequestConditionType]condition{}
	for _, earlier := range old.Status.Conditions {
		since[earlier.Type] = earlier
	}
	now := metav1.Now()
	for i := range request.Status.Conditions {
		c := &request.Status.Conditions[i]
		apifield.Fill(&c.LastUpdateTime, now)
		if earlier := since[c.Type]; earlier.Status == c.Status {
			apifield.Fill(&c.LastTransitionTime, earlier.LastTransitionTime)
		}
		apifield.Fill(&c.LastTransitionTime, now)
	}
}

func validateStatus(c *apifield.Checker, request, old signingRequest) {
	at := field.NewPath("status", "conditions")
	final := []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed}
	seen := sets.New[string]()
	for i, condition := range request.Status.Conditions {
		c.Require(at.Index(i).Child("type"), string(condition.Type))
		c.Unique(at.Index(i).Child("type"), string(condition.Type), seen)
		allowed := []v1.ConditionStatus{v1.ConditionTrue, v1.ConditionFalse, v1.ConditionUnknown}
		if slices.Contains(final, condition.Type) {
			allowed = allowed[:1]
		}
		apifield.OneOf(c, at.Index(i).Child("status"), condition.Status, allowed...)
	}
	c.ForbidIf(Has(request, certificatesv1.CertificateApproved) && Has(request, certificatesv1.CertificateDenied), at, "a request cannot be both approved and denied")
	for _, kind := range final {
		c.ForbidIf(Has(old, kind) && !Has(request, kind), at, "the condition "+string(kind)+" cannot be taken back; make a new request")
	}

	at = field.NewPath("status", "certificate")
	if bytes.Equal(request.Status.Certificate, old.Status.Certificate) {
		return
	}
	c.ForbidIf(len(old.Status.Certificate) > 0, at, "an issued certificate cannot change")
	if _, err := cert.ParseCertsPEM(request.Status.Certificate); err != nil && len(request.Status.Certificate) > 0 {
		c.Add(field.Invalid(at, field.OmitValueType{}, "must be certificates in PEM"))
	}
}
