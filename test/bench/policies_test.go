package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

const (
	allPolicies   = "Create them, until the last holds"
	policyChange  = "Change one more policy, to its effect"
	newConnection = "Open a connection between two pods"
	roundTrip     = "Round trip on an open connection"
)

const (
	policyCount = 1000
	// Each policy allows a port of its own, from firstPolicyPort on. The policy that changes takes turns with the two before it.
	firstPolicyPort = 20000
	policyPods      = 30
	// A sample of the traffic is the mean of a batch.
	batches, batchSize = 10, 1000
)

// policyCase has some policies, each for an app of its own, or each for every pod.
type policyCase struct {
	name     string
	count    int
	everyPod bool
}

// policyBench is a node on which a client and a server belong to the app 0. The test holds their sockets.
type policyBench struct {
	*cluster
	policyCase
	caller, server *v1.Pod
}

func TestPolicies(t *testing.T) {
	cases := []policyCase{{"none", 0, false}, {"1000-for-one-app-each", policyCount, false}, {"1000-for-every-pod", policyCount, true}}
	samples := newJournal(t)
	for round := range rounds(t) {
		for _, c := range cases {
			samples.measure(t, fmt.Sprintf("%s-%d", c.name, round+1), c.name, "", func(h *host.Host, record recorder) {
				(&policyBench{cluster: startBerth(h), policyCase: c}).measure(record)
			})
		}
	}
	if host.Inside() {
		return
	}
	fmt.Print(samples.read(t).table([]row{
		{allPolicies, "s", 0}, {policyChange, "ms", 0}, {createPod, "s", 0}, {newConnection, "µs", 0}, {roundTrip, "µs", 0}, {agentMemory, "MiB", 0}, {planeMemory, "MiB", 0},
	}, cases[0].name, cases[1].name, cases[2].name))
}

func (b *policyBench) measure(record recorder) {
	pods, pace := b.warmUp()
	pods.timeTo(policyPods, "", func() error {
		errs := []error{b.createAppPod("caller", 0), b.createAppPod("server", 0)}
		for app := 1; app <= policyPods-2; app++ {
			errs = append(errs, b.createAppPod(fmt.Sprint("app-", app), app))
		}
		return errors.Join(errs...)
	})
	b.caller, b.server = b.PodsOf(b.client).Await("caller", host.IsReady), b.PodsOf(b.client).Await("server", host.IsReady)
	for port := firstPolicyPort - 2; port < firstPolicyPort+policyCount; port++ {
		b.echoOn(port)
	}
	if b.count > 0 {
		record(allPolicies, b.createPolicies().Seconds())
	}
	time.Sleep(settling)
	record(agentMemory, processesOf(b.Host, b.agent).residentMiB())
	record(planeMemory, processesOf(b.Host, b.plane...).residentMiB())
	for range batches {
		record(newConnection, b.timeConnections())
		record(roundTrip, b.timeRoundTrips())
	}
	for i := range singlePods {
		pace.pause()
		record(createPod, pods.timeTo(policyPods+1, "", func() error { return b.createAppPod("new", policyPods+i) }))
		pace.pause()
		pods.timeTo(policyPods, "", b.deletePod("new"))
	}
	// This comes last, as it gives a policy to the case that has none.
	b.measureChanges(record)
}

func appLabels(app int) map[string]string { return map[string]string{"app": fmt.Sprint("app-", app)} }

func (b *policyBench) createAppPod(name string, app int) error {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: appLabels(app)}, Spec: b.template().Spec}
	_, err := b.client.CoreV1().Pods(metav1.NamespaceDefault).Create(b.T.Context(), pod, metav1.CreateOptions{})
	return err
}

// policy allows one port, from and to the app 0 and an app that no other policy names.
func (b *policyBench) policy(name string, app, port int) *networkingv1.NetworkPolicy {
	peers := []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: appLabels(app + 1)}}, {PodSelector: &metav1.LabelSelector{MatchLabels: appLabels(0)}}}
	ports := []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt(port))}}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: networkingv1.NetworkPolicySpec{
		Ingress: []networkingv1.NetworkPolicyIngressRule{{From: peers, Ports: ports}},
		Egress:  []networkingv1.NetworkPolicyEgressRule{{To: peers, Ports: ports}},
	}}
	if !b.everyPod {
		policy.Spec.PodSelector.MatchLabels = appLabels(app)
	}
	return policy
}

func (b *policyBench) create(policy *networkingv1.NetworkPolicy) error {
	_, err := b.client.NetworkingV1().NetworkPolicies(metav1.NamespaceDefault).Create(b.T.Context(), policy, metav1.CreateOptions{})
	return err
}

// createPolicies ends with that of the app 0. It holds once its port is the only one that gets through, of two.
func (b *policyBench) createPolicies() time.Duration {
	create := func(app int) error { return b.create(b.policy(fmt.Sprint("policy-", app), app, firstPolicyPort+app)) }
	began := time.Now()
	var writers errgroup.Group
	writers.SetLimit(8)
	for app := 1; app < b.count; app++ {
		writers.Go(func() error { return create(app) })
	}
	b.Must(errors.Join(writers.Wait(), create(0)))
	b.awaitOnly(firstPolicyPort, firstPolicyPort-1)
	return time.Since(began)
}

func (b *policyBench) measureChanges(record recorder) {
	open, closed := firstPolicyPort-1, firstPolicyPort-2
	b.Must(b.create(b.policy("changing", 0, open)))
	b.awaitOnly(open, closed)
	for range changes {
		open, closed = closed, open
		began := time.Now()
		_, err := b.client.NetworkingV1().NetworkPolicies(metav1.NamespaceDefault).Update(b.T.Context(), b.policy("changing", 0, open), metav1.UpdateOptions{})
		b.Must(err)
		b.awaitPort(open, true)
		record(policyChange, time.Since(began).Seconds()*1000)
		b.awaitPort(closed, false)
	}
}

func (b *policyBench) awaitOnly(open, closed int) {
	b.awaitPort(closed, false)
	b.awaitPort(open, true)
}

// awaitPort asks about once a millisecond. A connection that is dropped gets no answer, so it is given up quickly:
// at once if it is to pass, and otherwise only when a busy machine would have answered.
func (b *policyBench) awaitPort(port int, open bool) {
	timeout := 20 * time.Millisecond
	if open {
		timeout = time.Millisecond
	}
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	b.Must(b.InPodNetwork(b.caller.UID, func() error {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-ticker.C {
			if err := b.connect(port, timeout, nil); (err == nil) == open {
				return nil
			}
		}
		return fmt.Errorf("whether port %d gets through should be %t", port, open)
	}))
}

// connect ends with a reset, which leaves no socket waiting.
func (b *policyBench) connect(port int, timeout time.Duration, use func(net.Conn) error) error {
	conn, err := net.DialTimeout("tcp4", net.JoinHostPort(b.server.Status.PodIP, fmt.Sprint(port)), timeout)
	if err != nil {
		return err
	}
	if use != nil {
		err = use(conn)
	}
	return errors.Join(err, conn.(*net.TCPConn).SetLinger(0), conn.Close())
}

func (b *policyBench) echoOn(port int) {
	var listener net.Listener
	b.Must(b.InPodNetwork(b.server.UID, func() (err error) {
		listener, err = net.Listen("tcp4", fmt.Sprint(":", port))
		return err
	}))
	b.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		buffer := make([]byte, 1)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			// Bare, the two would be joined by a pipe of the kernel's.
			_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, buffer)
			_ = conn.Close()
		}
	}()
}

// meanMicroseconds is of a batch.
func meanMicroseconds(work func(n int) error) (float64, error) {
	began := time.Now()
	for n := range batchSize {
		if err := work(n); err != nil {
			return 0, err
		}
	}
	return time.Since(began).Seconds() * 1e6 / batchSize, nil
}

// timeConnections takes the ports of the server's policies in turn, so a connection passes half of those on average.
func (b *policyBench) timeConnections() (mean float64) {
	ports := 1
	if b.everyPod {
		ports = b.count
	}
	b.Must(b.InPodNetwork(b.caller.UID, func() (err error) {
		mean, err = meanMicroseconds(func(n int) error { return b.connect(firstPolicyPort+n%ports, waitTimeout, nil) })
		return err
	}))
	return mean
}

func (b *policyBench) timeRoundTrips() (mean float64) {
	one := make([]byte, 1)
	b.Must(b.InPodNetwork(b.caller.UID, func() error {
		return b.connect(firstPolicyPort, waitTimeout, func(conn net.Conn) (err error) {
			mean, err = meanMicroseconds(func(int) error {
				if _, err := conn.Write(one); err != nil {
					return err
				}
				_, err := io.ReadFull(conn, one)
				return err
			})
			return err
		})
	}))
	return mean
}
