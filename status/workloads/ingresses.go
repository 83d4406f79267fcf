package workloads

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/agent/network/ingress"
	"berth/internal/agent/timeline"
	"berth/internal/api/ingressspec"
	"berth/internal/api/networking"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
)

// Ingress is one as this node serves it.
type Ingress struct {
	Item
	// Cluster tells one of the cluster from one of the manifests.
	Cluster      bool                        `json:"cluster,omitempty"`
	Routes       []ingress.RouteReport       `json:"routes"`
	Certificates []ingress.CertificateReport `json:"certificates"`
	// MoreProblems are those beside the one in the summary.
	MoreProblems []string `json:"moreProblems,omitempty"`
}

// Ingress returns nil for any other object.
func (r Report) Ingress(ref podspec.Ref) *Ingress {
	if i := slices.IndexFunc(r.Ingresses, func(one Ingress) bool { return one.Ref() == ref }); i >= 0 {
		return &r.Ingresses[i]
	}
	return nil
}

// AssignedIngresses are those of the cluster that this node serves.
func (r Reporter) AssignedIngresses() []Ingress {
	all := []Ingress{}
	for _, report := range r.ClusterIngresses() {
		one := ingressOf(Item{Kind: "Ingress", Namespace: report.Namespace, Name: report.Name, Created: report.Created}, report)
		one.Cluster = true
		all = append(all, one)
	}
	return all
}

func (p pass) ingress(item Item, stored *networkingv1.Ingress) Ingress {
	report, served := p.ingresses[cache.KeyOf(stored)]
	described := ingressOf(item, report)
	switch {
	case !networking.IsServed(stored, p.state.IngressClasses.All()):
		described.say(Current, timeline.Stuck, "it is of another class, so Berth leaves it alone", "set ingressClassName to "+networking.BuiltInClass+" to have it served")
	case !served:
		described.say(InProgress, timeline.Progressing, "its controller is taking up a change", "")
	case described.Phase == Current && len(stored.Status.LoadBalancer.Ingress) == 0:
		described.Phase = InProgress
	}
	return described
}

func ingressOf(item Item, report ingress.Report) Ingress {
	described := Ingress{
		Item:         item,
		Routes:       append([]ingress.RouteReport{}, report.Routes...),
		Certificates: append([]ingress.CertificateReport{}, report.Certificates...),
	}
	problems := slices.Clone(report.State.Problems)
	for _, route := range report.Routes {
		if problem := fmt.Sprintf("the last request to the Service %s failed: %s", route.Service, route.Failure); route.Failure != "" && !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	switch {
	case len(problems) > 0:
		phase := Current
		if strings.HasPrefix(problems[0], ingressspec.RefusedPrefix) {
			phase = Failed
		}
		described.say(phase, timeline.Stuck, problems[0], "")
		described.MoreProblems = problems[1:]
	case len(report.State.Waiting) > 0:
		described.say(Current, timeline.Progressing, report.State.Waiting[0], "")
	default:
		described.say(Current, timeline.Settled, "it serves "+counted(len(report.Routes), "route"), "")
	}
	return described
}
