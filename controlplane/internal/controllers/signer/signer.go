// Package signer issues the client certificates of approved CertificateSigningRequests, and deletes old requests.
package signer

import (
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/internal/bootstrap/pki"
	"berth/internal/api/certificates"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

const (
	maxLifetime = 365 * 24 * time.Hour
	// A request stays this long after its last step, if it has ended or if it has not.
	keepEnded   = time.Hour
	keepPending = 24 * time.Hour
)

type request = *certificatesv1.CertificateSigningRequest

type controller struct {
	requests  *cache.Table[request]
	authority *pki.Authority
}

// New returns the controller.
func New(requests *cache.Table[request], authority *pki.Authority) reconcile.Controller {
	return controller{requests, authority}
}

func (c controller) Watch(enqueue func(cache.Key)) {
	c.requests.Subscribe(func(old, now request) { enqueue(cache.KeyOf(cache.Either(old, now))) })
}

func (c controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	stored := c.requests.Get(key)
	if stored == nil || stored.DeletionTimestamp != nil {
		return reconcile.Plan{}
	}
	ended := len(stored.Status.Certificate) > 0 || certificates.Has(stored, certificatesv1.CertificateDenied) || certificates.Has(stored, certificatesv1.CertificateFailed)
	if !ended && certificates.Has(stored, certificatesv1.CertificateApproved) && strings.HasPrefix(stored.Spec.SignerName, "kubernetes.io/") {
		next := stored.DeepCopy()
		if der, err := c.sign(stored.Spec); err == nil {
			next.Status.Certificate = pki.PEM(der)
		} else {
			next.Status.Conditions = append(next.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
				Type: certificatesv1.CertificateFailed, Status: v1.ConditionTrue, Reason: "SignerValidationFailure", Message: err.Error(),
			})
		}
		return reconcile.Do(reconcile.Write{Verb: reconcile.UpdateStatus, Object: next})
	}
	if due := deleteAt(stored, ended); now.Before(due) {
		return reconcile.Plan{Wake: due}
	}
	return reconcile.Do(reconcile.Write{Verb: reconcile.Delete, Object: stored})
}

func deleteAt(stored request, ended bool) time.Time {
	last := stored.CreationTimestamp.Time
	for _, condition := range stored.Status.Conditions {
		if condition.LastUpdateTime.After(last) {
			last = condition.LastUpdateTime.Time
		}
	}
	if ended {
		return last.Add(keepEnded)
	}
	return last.Add(keepPending)
}

func (c controller) sign(spec certificatesv1.CertificateSigningRequestSpec) ([]byte, error) {
	if spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		return nil, fmt.Errorf("only %s is signed here; a node gets its certificates with berth-agent join", certificatesv1.KubeAPIServerClientSignerName)
	}
	allowed := []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth, certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment}
	if !slices.Contains(spec.Usages, allowed[0]) || slices.ContainsFunc(spec.Usages, func(usage certificatesv1.KeyUsage) bool { return !slices.Contains(allowed, usage) }) {
		return nil, fmt.Errorf("spec.usages must have %q, and may have only %q besides", allowed[0], allowed[1:])
	}
	parsed, err := certificates.Parse(spec.Request)
	if err != nil {
		return nil, err
	}
	if err := pki.CheckStrength(parsed.PublicKey); err != nil {
		return nil, err
	}
	// Agents obey the one, and the other is beyond every role.
	if strings.HasPrefix(parsed.Subject.CommonName, "berth:") || slices.Contains(parsed.Subject.Organization, user.SystemPrivilegedGroup) {
		return nil, errors.New("names that begin with berth: and the group system:masters are the cluster's own")
	}
	if parsed.Subject.CommonName == "" {
		return nil, errors.New("the subject needs a common name, which is the user's name")
	}
	lifetime := maxLifetime
	if spec.ExpirationSeconds != nil {
		lifetime = min(lifetime, time.Duration(*spec.ExpirationSeconds)*time.Second)
	}
	subject := pkix.Name{CommonName: parsed.Subject.CommonName, Organization: parsed.Subject.Organization}
	return c.authority.Sign(pki.Identity{Subject: subject, Lifetime: lifetime}, parsed.PublicKey)
}
