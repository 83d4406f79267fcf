package ingresses

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/controller/cache"
	"berth/internal/helper/routing"
)

func (r *review) certificateIn(secret *v1.Secret) (*x509.Certificate, error) {
	parsed := r.certificates.get(secret, func(secret *v1.Secret) (parsed parsedCertificate) {
		parsed.leaf, parsed.err = ingressspec.CertificateIn(secret.Data)
		return parsed
	})
	return parsed.leaf, parsed.err
}

// namesOf are the hosts for which an entry's certificate is used.
func (r *review) namesOf(ingress served, entry ingressspec.TLS) []string {
	return slices.DeleteFunc(r.owners.hostsOf(ingress), func(host string) bool { return host == routing.AnyHost || !entry.Covers(host) })
}

func isWildcard(host string) bool { return strings.HasPrefix(host, "*") }

func isFor(leaf *x509.Certificate, host string) bool {
	return slices.Contains(leaf.DNSNames, host) || !isWildcard(host) && leaf.VerifyHostname(host) == nil
}

// addOrders asks only for the hosts that the Ingress has been granted. The nodes answer the challenges of other namespaces' too.
func (r *review) addOrders(ingress served) {
	if !ingress.spec.ACME {
		return
	}
	for _, entry := range ingress.spec.TLS {
		key := cache.Key{Namespace: ingress.Namespace, Name: entry.Secret}
		names, secret := slices.DeleteFunc(r.namesOf(ingress, entry), isWildcard), r.state.Secrets.Get(key)
		if len(names) == 0 || secret != nil && !isIssued(secret) {
			continue
		}
		if r.orders[key] == nil {
			r.orders[key] = &order{answered: true}
		}
		o := r.orders[key]
		o.names = slices.Compact(slices.Sorted(slices.Values(append(o.names, names...))))
		o.askers += fmt.Sprint(ingress.UID, ingress.Generation)
		o.answered = o.answered && len(r.addresses) > 0 && len(networking.StateOf(ingress.Ingress).ACMEAccount) > 0
		o.addresses = r.addresses
		o.due = r.renewalOf(secret, o.names)
	}
}

// renewalOf is when two thirds of a certificate's life are over. It is zero if one is needed now.
func (r *review) renewalOf(secret *v1.Secret, names []string) time.Time {
	if secret == nil || secret.Labels[issuerLabel] != r.issuer.id {
		return time.Time{}
	}
	leaf, err := r.certificateIn(secret)
	if err != nil || slices.ContainsFunc(names, func(name string) bool { return !isFor(leaf, name) }) {
		return time.Time{}
	}
	return leaf.NotBefore.Add(leaf.NotAfter.Sub(leaf.NotBefore) / 3 * 2)
}

func (r *review) reviewTLS(f *findings, ingress served, entry ingressspec.TLS) {
	key := cache.Key{Namespace: ingress.Namespace, Name: entry.Secret}
	secret, names := r.state.Secrets.Get(key), r.namesOf(ingress, entry)
	ordered := ingress.spec.ACME && r.orders[key] != nil
	if ingress.spec.ACME {
		r.reviewOrder(f, key, secret, names)
	}
	switch {
	case entry.Secret == "":
		f.problem("an entry under tls has no secretName, so its hosts get a certificate that no client trusts")
	case secret == nil && !ingress.spec.ACME:
		f.problem(fmt.Sprintf("the Secret %s does not exist, so its hosts get a certificate that no client trusts; create it, or add the annotation %s: \"true\"", entry.Secret, ingressspec.ACMEAnnotation))
	case secret != nil && ordered:
		r.reviewCertificate(f, secret, nil)
	case secret != nil:
		r.reviewCertificate(f, secret, names)
	}
}

func (r *review) reviewOrder(f *findings, key cache.Key, secret *v1.Secret, names []string) {
	if i := slices.IndexFunc(names, isWildcard); i >= 0 {
		f.problem("ACME's HTTP challenge gives no certificate for " + names[i] + "; name each host, or bring a certificate in a Secret")
	}
	o := r.orders[key]
	switch {
	case secret != nil && !isIssued(secret):
		f.problem("the Secret " + key.Name + " is not from ACME, so it is not renewed; remove it to get one that is")
	case len(names) == 0 && len(f.Hosts) > 0:
		f.problem("ACME has no name to ask for in the Secret " + key.Name + "; each host under tls needs a rule with that host")
	case o != nil:
		account, failure := r.issuer.progress(key)
		if account != "" {
			f.ACMEAccount = []string{account}
		}
		if failure != "" {
			f.problem("no new certificate for the Secret " + key.Name + ": " + failure)
		} else if o.due.IsZero() {
			f.await("a certificate for " + strings.Join(o.names, ", ") + " is being ordered")
		}
	}
}

func (r *review) reviewCertificate(f *findings, secret *v1.Secret, names []string) {
	leaf, err := r.certificateIn(secret)
	if err != nil {
		f.problem("the Secret " + secret.Name + " " + err.Error())
		return
	}
	f.use(secret)
	expiry := leaf.NotAfter.UTC().Format(time.RFC3339)
	if line := oneLine(fmt.Sprintf("%s expires at %s and is for %s", secret.Name, expiry, strings.Join(leaf.DNSNames, ", "))); !slices.Contains(f.Certificates, line) {
		f.Certificates = append(f.Certificates, line)
	}
	if !r.now.Before(leaf.NotAfter) {
		f.problem("the certificate in the Secret " + secret.Name + " expired at " + expiry)
	} else if r.wake.IsZero() || leaf.NotAfter.Before(r.wake) {
		r.wake = leaf.NotAfter
	}
	if i := slices.IndexFunc(names, func(name string) bool { return !isFor(leaf, name) }); i >= 0 {
		f.problem("the certificate in the Secret " + secret.Name + " is not for " + names[i])
	}
}
