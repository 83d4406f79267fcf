package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"berth/test/cmd/simnodes/report"
	"berth/test/framework/host"
)

const (
	fleetReady    = "All pods, to Ready"
	readyInTime   = "Pods Ready within the limit"
	bindRate      = "Pods bound per second"
	busyDelay     = "Write to its agent, meanwhile"
	ownDelay      = "The same write to the test's own watch"
	quietDelay    = "Write to its agent, afterwards"
	planePeak     = "Control plane's peak memory"
	planeWork     = "Control plane's CPU"
	fleetWork     = "Simulated nodes' CPU"
	eventsStored  = "Events stored, once they have stopped"
	watchRestarts = "Watches that began again"
)

const (
	podsPerNode = 30
	// probeEvery is of how many bound pods one gets a timed write.
	probeEvery = 10
	// scaleLimit keeps a run within the time of a test host.
	scaleLimit = 160 * time.Second
	// allowedGrowth is for ten times the size.
	allowedGrowth = 12
)

// Pick sizes and systems as in -run TestScale/Berth-50$.
func TestScale(t *testing.T) {
	samples, sizes := newJournal(t), []int{50, 500}
	named := func(system string, nodes int) string { return fmt.Sprintf("%s-%d", system, nodes) }
	for _, nodes := range sizes {
		for _, system := range []string{berth, peer} {
			samples.measure(t, named(system, nodes), named(system, nodes), "", func(h *host.Host, record recorder) {
				startFleet(h, system, nodes).measure(record)
			})
		}
	}
	if host.Inside() {
		return
	}
	all := samples.read(t)
	measured := func(nodes int) bool {
		return len(all.of(named(berth, nodes), planePeak))+len(all.of(named(peer, nodes), planePeak)) > 0
	}
	for _, nodes := range slices.DeleteFunc(slices.Clone(sizes), func(nodes int) bool { return !measured(nodes) }) {
		costs := []row{
			{fleetReady, "s", 2}, {busyDelay, "ms", 0}, {ownDelay, "ms", 0}, {quietDelay, "ms", 0},
			{planePeak, "MiB", 0}, {planeWork, "s", 0}, {fleetWork, "s", 0}, {watchRestarts, "", 0},
		}
		// Of these, more is better.
		counts := []row{{readyInTime, "", 0}, {bindRate, "", 0}, {eventsStored, "", 0}}
		fmt.Print(all.table(costs, named(berth, nodes), named(peer, nodes)), all.table(counts, named(peer, nodes), named(berth, nodes)))
		if own := all.of(named(berth, nodes), fleetReady); len(own) > 0 && all.of(named(peer, nodes), readyInTime).median() < float64(nodes*podsPerNode) {
			fmt.Printf("\n%s was stopped after %s, so Berth is more than %.1fx as fast.\n", peer, scaleLimit, scaleLimit.Seconds()/own.median())
		}
	}
	if !measured(sizes[0]) || !measured(sizes[1]) {
		return
	}
	fmt.Print("\n| Berth at ten times the size | Growth | Target |\n|---|---|---|\n")
	for _, metric := range []string{fleetReady, planePeak} {
		growth, target := all.of(named(berth, sizes[1]), metric).median()/all.of(named(berth, sizes[0]), metric).median(), fmt.Sprintf("at most %dx", allowedGrowth)
		if growth > allowedGrowth || math.IsNaN(growth) {
			target += ", **missed**"
		}
		fmt.Printf("| %s | %.1fx | %s |\n", metric, growth, target)
	}
}

func (f *fleet) measure(record recorder) {
	wanted := f.nodes * podsPerNode
	planeBefore, fleetBefore := f.plane.cpuSeconds(), f.agents.cpuSeconds()
	burst, probes := f.fill()
	record(planeWork, f.plane.cpuSeconds()-planeBefore)
	record(fleetWork, f.agents.cpuSeconds()-fleetBefore)
	defer func() { record(planePeak, f.plane.sum("status", "VmHWM")/1024) }()
	record(readyInTime, float64(len(burst.ready)))
	record(bindRate, float64(len(burst.bound))/burst.toLastBound.Seconds())
	if len(burst.ready) == wanted {
		record(fleetReady, burst.toLastReady.Seconds())
	}
	f.recordDelays(record, busyDelay, probes)
	for _, delay := range burst.delays {
		record(ownDelay, delay.Seconds()*1000)
	}
	if len(burst.ready) < wanted {
		return
	}
	record(eventsStored, float64(f.awaitEvents()))
	// Every node's watch must still deliver, and must have missed nothing.
	probes = nil
	for _, pod := range burst.podOn {
		sent, err := f.probe(pod)
		f.Must(err)
		probes = append(probes, sent)
	}
	host.Equal(f.Host, "nodes with pods", len(probes), f.nodes)
	f.recordDelays(record, quietDelay, probes)
	f.Eventually(f.checkWatches)
	lists := 0
	for _, node := range f.report() {
		lists += node.Lists
	}
	record(watchRestarts, float64(lists-f.nodes))
}

// burst is what a watch has shown of the pods, by their names.
type burst struct {
	bound, ready             map[string]bool
	toLastBound, toLastReady time.Duration
	// podOn has one pod of each node.
	podOn map[string]string
	// delays are from each probe to this one watch of all pods.
	delays map[int64]time.Duration
}

// fill creates a Deployment for each node, and follows the pods until all are Ready or the limit is reached.
func (f *fleet) fill() (b burst, probes []int64) {
	wanted, pods := f.nodes*podsPerNode, f.client.CoreV1().Pods(metav1.NamespaceDefault)
	ctx, cancel := context.WithTimeout(f.T.Context(), scaleLimit)
	defer cancel()
	stream := resumingWatch(ctx, f.Host, pods)
	defer stream.Stop()

	var writers errgroup.Group
	began, sent := time.Now(), make(chan int64, wanted)
	writers.Go(f.deployAll)
	b = burst{bound: map[string]bool{}, ready: map[string]bool{}, podOn: map[string]string{}, delays: map[int64]time.Duration{}}
	for event := range stream.ResultChan() {
		pod, isPod := event.Object.(*v1.Pod)
		if !isPod {
			f.T.Fatalf("the watch of the pods failed: %v", event.Object)
		}
		if pod.Spec.NodeName != "" && !b.bound[pod.Name] {
			b.bound[pod.Name], b.podOn[pod.Spec.NodeName], b.toLastBound = true, pod.Name, time.Since(began)
			if len(b.bound)%probeEvery == 0 {
				writers.Go(func() error {
					at, err := f.probe(pod.Name)
					sent <- at
					return err
				})
			}
		}
		if at, err := strconv.ParseInt(pod.Annotations[report.SentAnnotation], 10, 64); err == nil && b.delays[at] == 0 {
			b.delays[at] = time.Since(time.Unix(0, at))
		}
		delete(b.ready, pod.Name)
		if host.IsReady(pod) {
			b.ready[pod.Name], b.toLastReady = true, time.Since(began)
		}
		if len(b.ready) == wanted {
			break
		}
	}
	f.Must(writers.Wait())
	close(sent)
	for at := range sent {
		probes = append(probes, at)
	}
	return b, probes
}

func (f *fleet) deployAll() error {
	var creates errgroup.Group
	creates.SetLimit(8)
	for i := range f.nodes {
		name := fmt.Sprint("app-", i)
		labels := map[string]string{"app": name}
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(podsPerNode)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: v1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: fleetImage}}},
			},
		}}
		creates.Go(func() error {
			_, err := f.client.AppsV1().Deployments(metav1.NamespaceDefault).Create(f.T.Context(), deployment, metav1.CreateOptions{})
			return err
		})
	}
	return creates.Wait()
}

// awaitEvents returns their number once it has held still for a second. They may lag behind the pods, and take memory too.
func (f *fleet) awaitEvents() (count int64) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for before := int64(-1); count != before; <-ticker.C {
		page, err := f.client.CoreV1().Events(metav1.NamespaceDefault).List(f.T.Context(), metav1.ListOptions{Limit: 1})
		f.Must(err)
		before, count = count, int64(len(page.Items))+ptr.Deref(page.RemainingItemCount, 0)
	}
	return count
}
