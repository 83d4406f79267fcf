package ingress

import (
	"context"
	"slices"
	"time"

	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
)

// Report is an Ingress as this node serves it. It holds nothing of a Secret but its certificate's names and expiry.
type Report struct {
	names.Key
	Created      time.Time
	State        networking.IngressState
	Routes       []RouteReport
	Certificates []CertificateReport
}

// RouteReport is one of its routes.
type RouteReport struct {
	Host  string        `json:"host"`
	Path  string        `json:"path,omitempty"`
	Match routing.Match `json:"match"`
	TLS   bool          `json:"tls,omitempty"`
	// Service is "" for a backend of another kind.
	Service string `json:"service"`
	Port    string `json:"port"`
	// Served is false for a host that another namespace has, and for an Ingress that is refused.
	Served bool `json:"served"`
	// Endpoints are those that get requests from this node. Failure is that of the last request, if it had one.
	Endpoints []string `json:"endpoints"`
	Failure   string   `json:"failure,omitempty"`
}

// CertificateReport is one that the node presents.
type CertificateReport struct {
	Secret  string    `json:"secret"`
	Names   []string  `json:"names"`
	Expires time.Time `json:"expires"`
	ACME    bool      `json:"acme,omitempty"`
}

// Reports asks the helper which backends fail, and goes without that if it does not answer soon.
func (r *Routes) Reports() (reports []Report) {
	served := r.currentlyServed()
	if len(served) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	failures := slices.DeleteFunc(r.Ports.Helper.IngressFailures(ctx), func(failure routing.Failure) bool { return failure.View != r.View })
	for _, one := range served {
		spec, described := ingressspec.Of(one.Ingress), one.describe()
		report := Report{Key: described.Key, Created: described.Created, State: networking.StateOf(one.Ingress), Certificates: one.certificates(spec)}
		for _, route := range spec.Routes {
			row := RouteReport{Host: route.Host, Path: route.Path, Match: route.Match, Service: route.Service, Port: route.Port, Endpoints: []string{}}
			row.Served = !described.Refused && slices.Contains(report.State.Hosts, route.Host)
			row.TLS = slices.ContainsFunc(spec.TLS, func(entry ingressspec.TLS) bool { return entry.Covers(route.Host) })
			r.addBackend(&row, names.Key{Namespace: report.Namespace, Name: route.Service}, failures)
			report.Routes = append(report.Routes, row)
		}
		reports = append(reports, report)
	}
	return reports
}

func (r *Routes) addBackend(row *RouteReport, service names.Key, failures []routing.Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !row.Served || r.following == nil || r.following.services[service] == nil {
		return
	}
	for _, port := range r.following.services[service].Ports {
		if !port.IsNamedBy(row.Port) {
			continue
		}
		for _, endpoint := range port.Endpoints {
			row.Endpoints = append(row.Endpoints, endpoint.String())
		}
		if i := slices.IndexFunc(failures, func(failure routing.Failure) bool { return failure.Service == service && failure.Port == port.Number }); i >= 0 {
			row.Failure = failures[i].Message
		}
	}
}

func (s Served) certificates(spec ingressspec.Spec) (reports []CertificateReport) {
	for _, entry := range spec.TLS {
		listed := slices.ContainsFunc(reports, func(report CertificateReport) bool { return report.Secret == entry.Secret })
		if leaf, err := ingressspec.LeafIn(s.Secrets[entry.Secret].Data); err == nil && !listed {
			reports = append(reports, CertificateReport{Secret: entry.Secret, Names: leaf.DNSNames, Expires: leaf.NotAfter, ACME: spec.ACME})
		}
	}
	return reports
}
