// Package workloads says how the contents of the node's manifests stand: each workload, Service, Ingress, claim and pod in one sentence.
package workloads

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane"
	"berth/internal/agent/localplane/store"
	"berth/internal/agent/network/ingress"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/status"
)

// Phase says whether what a manifest asks for is in force.
type Phase string

const (
	Current    Phase = "Current"
	InProgress Phase = "InProgress"
	// Failed takes an edit or a command to end.
	Failed Phase = "Failed"
)

// Item is what every kind has. It holds no spec.
type Item struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Summary, Waits and Stuck are as in a pod's description.
	Summary string `json:"summary"`
	Waits   bool   `json:"waits"`
	Stuck   bool   `json:"stuck"`
	Phase   Phase  `json:"phase"`
	// File is "" for an object that a controller has made.
	File    string             `json:"file,omitempty"`
	Created time.Time          `json:"created,omitzero"`
	Events  []localplane.Event `json:"events,omitempty"`
}

// Ref names the object.
func (i Item) Ref() podspec.Ref {
	return podspec.Ref{Kind: i.Kind, Namespace: i.Namespace, Name: i.Name}
}

func (i *Item) say(phase Phase, state timeline.WaitState, what, help string) {
	i.Phase = phase
	i.Waits = state != timeline.Settled
	i.Stuck = state == timeline.Stuck
	i.Summary = timeline.Wait{What: what, Help: help}.Sentence(time.Time{})
}

// Report is the whole picture at about one moment.
type Report struct {
	Workloads []Workload `json:"workloads"`
	Services  []Service  `json:"services"`
	Ingresses []Ingress  `json:"ingresses"`
	Claims    []Claim    `json:"claims"`
	// Others are the remaining objects of the manifests, such as volumes.
	Others []Item `json:"others"`
	// Pods are as status.Store.DescribeAll has them, and say so if their manifest has an error.
	Pods []status.Description `json:"-"`
}

// Items lists all but the pods.
func (r Report) Items() (items []Item) {
	for _, workload := range r.Workloads {
		items = append(items, workload.Item)
	}
	for _, service := range r.Services {
		items = append(items, service.Item)
	}
	for _, one := range r.Ingresses {
		items = append(items, one.Item)
	}
	for _, claim := range r.Claims {
		items = append(items, claim.Item)
	}
	return append(items, r.Others...)
}

// Workload finds one, or the Job of a CronJob. It returns nil for any other object.
func (r Report) Workload(ref podspec.Ref) *Workload {
	for _, workload := range r.Workloads {
		if workload.Ref() == ref {
			return &workload
		}
		for _, run := range ptr.Deref(workload.Schedule, Schedule{}).Runs {
			if run.Job.Ref() == ref {
				return &run.Job
			}
		}
	}
	return nil
}

// Service returns nil for any other object.
func (r Report) Service(ref podspec.Ref) *Service {
	if i := slices.IndexFunc(r.Services, func(service Service) bool { return service.Ref() == ref }); i >= 0 {
		return &r.Services[i]
	}
	return nil
}

// PodsOf lists those of a workload, a Service or a claim.
func (r Report) PodsOf(ref podspec.Ref) []Pod {
	if workload := r.Workload(ref); workload != nil {
		return workload.Pods
	}
	if service := r.Service(ref); service != nil {
		return service.Pods
	}
	if i := slices.IndexFunc(r.Claims, func(claim Claim) bool { return claim.Ref() == ref }); i >= 0 {
		return r.Claims[i].Pods
	}
	return nil
}

// Reporter reads its collaborators at each call.
type Reporter struct {
	Status  *status.Store
	Plane   *localplane.Plane
	Sources func() []desired.SourceReport
	Desired func() desired.State
	// Conflict says which program of the machine holds a port of a Service, or is "".
	Conflict func(service cache.Key) string
	// WhyUnfenced says why no NetworkPolicy has an effect on a pod, or is "".
	WhyUnfenced func(pod *v1.Pod) string
	// LocalIngresses and ClusterIngresses are those that the node serves.
	LocalIngresses, ClusterIngresses func() []ingress.Report
	Address                          func() netip.Addr
	Domain                           string
}

// pass is the making of one Report.
type pass struct {
	Reporter
	*localplane.View
	state     *cache.State
	described map[types.UID]status.Description
	ingresses map[cache.Key]ingress.Report
	now       time.Time
}

// Report has only pods on a machine that has had no workloads.
func (r Reporter) Report() Report {
	report := Report{Workloads: []Workload{}, Services: []Service{}, Ingresses: []Ingress{}, Claims: []Claim{}, Others: []Item{}, Pods: r.Status.DescribeAll()}
	mistakes := mistakesOf(r.Sources())
	if view := r.Plane.View(); view != nil {
		p := pass{Reporter: r, View: view, state: view.Store.State, described: map[types.UID]status.Description{}, now: time.Now()}
		for _, pod := range report.Pods {
			p.described[pod.UID] = pod
		}
		p.ingresses = map[cache.Key]ingress.Report{}
		for _, served := range r.LocalIngresses() {
			p.ingresses[cache.Key(served.Key)] = served
		}
		for _, object := range p.Listed() {
			p.add(&report, object, mistakes)
		}
	}
	owners := map[types.UID]*Workload{}
	for i := range report.Workloads {
		for _, pod := range report.Workloads[i].Pods {
			owners[pod.UID] = &report.Workloads[i]
		}
	}
	for i := range report.Pods {
		mistakes.addTo(&report.Pods[i], owners[report.Pods[i].UID])
	}
	return report
}

// Describe is status.Store.Describe with what the manifests add.
func (r Reporter) Describe(namespace, name string) []status.Description {
	found := r.Status.Describe(namespace, name)
	if len(found) == 0 {
		return nil
	}
	pods := r.Report().Pods
	for i := range found {
		if j := slices.IndexFunc(pods, func(pod status.Description) bool { return pod.UID == found[i].UID }); j >= 0 {
			earlier := found[i].Earlier
			found[i] = pods[j]
			found[i].Earlier = earlier
		}
	}
	return found
}

func (p pass) item(object cache.Object) Item {
	ref := p.Store.RefOf(object)
	item := Item{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, File: p.Files[ref], Created: object.GetCreationTimestamp().Time, Events: p.Events(object)}
	item.say(Current, timeline.Settled, "it is in force", "")
	return item
}

func (p pass) add(report *Report, object cache.Object, mistakes mistakes) {
	item := p.item(object)
	finish := func(item *Item) {
		p.addObstacle(item)
		mistakes.addToItem(item, item.Ref().String())
	}
	object = store.Copy(object)
	if workload, isWorkload := p.workload(item, object); isWorkload {
		finish(&workload.Item)
		report.Workloads = append(report.Workloads, workload)
		return
	}
	switch object := object.(type) {
	case *v1.Service:
		service := p.service(item, object)
		finish(&service.Item)
		report.Services = append(report.Services, service)
	case *networkingv1.Ingress:
		described := p.ingress(item, object)
		finish(&described.Item)
		report.Ingresses = append(report.Ingresses, described)
	case *v1.PersistentVolumeClaim:
		claim := p.claim(item, object)
		finish(&claim.Item)
		report.Claims = append(report.Claims, claim)
	default:
		if autoscaler, isAutoscaler := object.(*autoscalingv2.HorizontalPodAutoscaler); isAutoscaler {
			describeAutoscaler(&item, autoscaler)
		}
		if policy, isPolicy := object.(*networkingv1.NetworkPolicy); isPolicy {
			p.describePolicy(&item, policy)
		}
		finish(&item)
		report.Others = append(report.Others, item)
	}
}

func (p pass) addObstacle(item *Item) {
	switch obstacle := p.Obstacles[item.Ref()]; {
	case obstacle.Kind == localplane.Refused && item.Created.IsZero():
		item.say(Failed, timeline.Stuck, "it is refused: "+obstacle.Message, "")
	case obstacle.Kind == localplane.Refused:
		item.say(Failed, timeline.Stuck, "its edit is refused, and the earlier version stays: "+obstacle.Message,
			"undo the edit, or take the object out of the manifests and put it back")
	case obstacle.Kind == localplane.Replacing:
		item.say(InProgress, timeline.Progressing, obstacle.Message, "")
	case obstacle.Kind == localplane.Kept && (item.Kind != podspec.KindClaim || item.Phase == Current):
		item.say(Current, timeline.Progressing, "no manifest has it, but it stays, as "+obstacle.Message, "")
	}
}

// quote makes a part of a sentence of a whole one.
func quote(sentence string) string {
	first, size := utf8.DecodeRuneInString(sentence)
	return strings.TrimSuffix(string(unicode.ToLower(first))+sentence[size:], ".")
}

func counted[N int | int32](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
