package controlplane_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"berth/controlplane/controlplanetest"
	"berth/internal/trust"
)

const (
	greedyUser = "system:serviceaccount:default:greedy"
	politeUser = "system:serviceaccount:default:polite"
	nodeUser   = trust.NodeUserPrefix + "a"
)

// levelOf returns the name of the priority level that the answer to a request names.
func (c *cluster) levelOf(method, path, user string, groups ...string) string {
	c.t.Helper()
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	client, err := rest.HTTPClientFor(config)
	c.must(err)
	request, err := http.NewRequestWithContext(c.ctx, method, config.Host+path, nil)
	c.must(err)
	response, err := client.Do(request)
	c.must(err)
	c.must(response.Body.Close())
	levels, err := c.client.FlowcontrolV1().PriorityLevelConfigurations().List(c.ctx, metav1.ListOptions{})
	c.must(err)
	for _, level := range levels.Items {
		if string(level.UID) == response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID) {
			return level.Name
		}
	}
	return ""
}

func (c *cluster) awaitLevel(want, method, path, user string, groups ...string) {
	c.t.Helper()
	c.eventually(fmt.Sprintf("%s %s by %s has its level", method, path, user), func() error { return equal(c.levelOf(method, path, user, groups...), want) })
}

func (c *cluster) awaitDangling(schema, want string) {
	c.t.Helper()
	c.eventually(schema+" has its condition", func() error {
		stored, err := c.client.FlowcontrolV1().FlowSchemas().Get(c.ctx, schema, metav1.GetOptions{})
		if err != nil || len(stored.Status.Conditions) != 1 {
			return errors.Join(err, errors.New("it does not have one condition"))
		}
		return equal(stored.Status.Conditions[0].Status, want)
	})
}

func TestEachCallerHasItsPriorityLevel(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	const core, leases = "/api/v1/namespaces/default/", "/apis/coordination.k8s.io/v1/namespaces/default/leases/a"
	c.awaitLevel("exempt", http.MethodGet, core+"pods", "root", "system:masters")
	c.awaitLevel("exempt", http.MethodGet, "/readyz", "jane")
	c.awaitLevel("global-default", http.MethodGet, core+"pods", "jane")
	c.awaitLevel("node-high", http.MethodPut, leases, nodeUser, trust.NodeGroup)
	c.awaitLevel("node-pod-status", http.MethodPatch, core+"pods/a/status", nodeUser, trust.NodeGroup)
	c.awaitLevel("node-events", http.MethodPost, core+"events", nodeUser, trust.NodeGroup)
	c.awaitLevel("system", http.MethodGet, core+"pods?watch=true", nodeUser, trust.NodeGroup)
	c.awaitLevel("leader-election", http.MethodPut, leases, politeUser)
	c.awaitLevel("workload-low", http.MethodGet, core+"pods", politeUser)
	c.awaitLevel("workload-high", http.MethodGet, core+"pods", "system:serviceaccount:kube-system:a")
}

func TestAFlowSchemaTakesEffectOnceItsLevelExists(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	schemas, levels := c.client.FlowcontrolV1().FlowSchemas(), c.client.FlowcontrolV1().PriorityLevelConfigurations()
	create(c, schemas, &flowcontrolv1.FlowSchema{ObjectMeta: named("jane"), Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: "own"},
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects:         []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: "jane"}}},
			NonResourceRules: []flowcontrolv1.NonResourcePolicyRule{{Verbs: []string{"*"}, NonResourceURLs: []string{"/version"}}},
		}},
	}})
	c.awaitDangling("jane", "True")
	c.awaitLevel("global-default", http.MethodGet, "/version", "jane")

	create(c, levels, &flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: named("own"), Spec: flowcontrolv1.PriorityLevelConfigurationSpec{
		Type:    flowcontrolv1.PriorityLevelEnablementLimited,
		Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{LimitResponse: flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject}},
	}})
	c.awaitDangling("jane", "False")
	c.awaitLevel("own", http.MethodGet, "/version", "jane")

	c.must(schemas.Delete(c.ctx, "jane", metav1.DeleteOptions{}))
	c.awaitLevel("global-default", http.MethodGet, "/version", "jane")
}

func TestABuiltInLevelComesBackUnlessItsAnnotationSaysOtherwise(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	levels := c.client.FlowcontrolV1().PriorityLevelConfigurations()
	awaitShares := func(name, want string) {
		t.Helper()
		c.eventually(name+" has its shares", func() error {
			level, err := levels.Get(c.ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return equal(*level.Spec.Limited.NominalConcurrencyShares, want)
		})
	}
	edit := func(name, autoUpdate string) error {
		patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "spec": {"limited": {"nominalConcurrencyShares": 77}}}`, flowcontrolv1.AutoUpdateAnnotationKey, autoUpdate)
		return errorOf(levels.Patch(c.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
	}
	// The schemas are made after all the levels.
	c.awaitDangling("catch-all", "False")
	c.must(edit("system", "false"))
	c.must(edit("node-high", "true"))
	awaitShares("node-high", "40")
	c.must(levels.Delete(c.ctx, "catch-all", metav1.DeleteOptions{}))
	awaitShares("catch-all", "5")
	awaitShares("system", "77")
	c.must(equal(apierrors.ReasonForError(edit("catch-all", "false")), "Invalid"))
}

func TestAWriteThatWaitsForAWebhookGivesUpItsSeat(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	create(c, c.client.CoreV1().Namespaces(), &v1.Namespace{ObjectMeta: named("stuck")})
	var waiting atomic.Int32
	c.addValidating("hangs", registrationv1.ValidatingWebhook{
		Rules: matching("CREATE", "", "v1", "events"), TimeoutSeconds: new(int32(30)),
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{v1.LabelMetadataName: "stuck"}},
		ClientConfig: c.serveWebhook(func(ctx context.Context, asked *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			waiting.Add(1)
			return hanging(ctx, asked)
		}),
	})
	c.awaitLevel("node-events", http.MethodPost, "/api/v1/namespaces/default/events", nodeUser, trust.NodeGroup)
	report := func(namespace string) error {
		event := &v1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "a-"}, InvolvedObject: v1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: "a"}, Source: v1.EventSource{Host: "a"}}
		return errorOf(c.as(nodeUser, trust.NodeGroup).CoreV1().Events(namespace).Create(c.ctx, event, metav1.CreateOptions{}))
	}
	// The level has two seats.
	for range 3 {
		go func() {
			// It ends with the test.
			_ = report("stuck")
		}()
	}
	c.eventually("all wait for the webhook", func() error { return equal(waiting.Load(), "3") })
	c.must(report("default"))
}

// slowWrites makes each of the greedy account's writes of a ConfigMap last until the test lets one go.
type slowWrites struct {
	begun   atomic.Int32
	release chan struct{}
}

func (*slowWrites) Handles(admission.Operation) bool { return true }

func (s *slowWrites) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if write.GetUserInfo().GetName() != greedyUser || write.GetKind().Kind != "ConfigMap" {
		return nil
	}
	s.begun.Add(1)
	select {
	case <-s.release:
	case <-ctx.Done():
	}
	return apierrors.NewBadRequest("it only took time")
}

// writeOnce does not try again after a 429.
func writeOnce(ctx context.Context, client kubernetes.Interface) error {
	object := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "a-"}}
	return client.CoreV1().RESTClient().Post().Namespace("default").Resource("configmaps").Body(object).MaxRetries(0).Do(ctx).Error()
}

// isWaiting says whether a user has a request in a queue, or under way.
func (c *cluster) isWaiting(user string) bool {
	c.t.Helper()
	requests, err := c.client.RESTClient().Get().AbsPath("/debug/api_priority_and_fairness/dump_requests").DoRaw(c.ctx)
	c.must(err)
	return strings.Contains(string(requests), user)
}

func TestAFloodFromOneAccountStarvesNobodyElse(t *testing.T) {
	// A flow has 6 queues of 50.
	const flood, queued = 2600, 300
	slow := &slowWrites{release: make(chan struct{})}
	c := start(t, controlplanetest.Options{AdmissionPlugins: []admission.Interface{slow}})
	greedyToken, polite := c.newAccountToken("greedy"), c.withToken(c.newAccountToken("polite"))
	for _, user := range []string{greedyUser, politeUser, "jane"} {
		c.bind(user, "cluster-admin")
	}
	node := c.as(nodeUser, trust.NodeGroup).CoordinationV1()
	lease := create(c, node.Leases(v1.NamespaceNodeLease), &coordinationv1.Lease{ObjectMeta: named("a")})
	c.awaitLevel("workload-low", http.MethodGet, "/version", greedyUser)
	c.awaitLevel("node-high", http.MethodGet, "/api/v1/nodes/a", nodeUser, trust.NodeGroup)
	c.awaitLevel("global-default", http.MethodGet, "/version", "jane")
	// A request that finds no connection with a free stream dials its own.
	greedy := make([]kubernetes.Interface, 4)
	for i := range greedy {
		greedy[i] = c.withToken(greedyToken)
		c.must(equal(c.whoIs(greedy[i]), greedyUser))
	}

	var rejected atomic.Int32
	var requests sync.WaitGroup
	defer requests.Wait()
	defer close(slow.release)
	for i := range flood {
		requests.Go(func() {
			if apierrors.IsTooManyRequests(writeOnce(c.ctx, greedy[i%len(greedy)])) {
				rejected.Add(1)
			}
		})
	}
	c.eventually("the whole flood has arrived", func() error { return equal(slow.begun.Load()+rejected.Load() >= flood-queued, "true") })

	for range 5 {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		c.must(node.RESTClient().Put().Namespace(lease.Namespace).Resource("leases").Name(lease.Name).Body(lease).MaxRetries(0).Do(c.ctx).Into(lease))
		c.must(writeOnce(c.ctx, c.client))
		c.must(writeOnce(c.ctx, c.as("jane")))
	}

	// Another account shares the flood's level. It waits for a seat, but not behind the flood's queues.
	served := make(chan error, 1)
	requests.Go(func() { served <- writeOnce(c.ctx, polite) })
	c.eventually("the other account's request has arrived", func() error { return equal(len(served) > 0 || c.isWaiting(politeUser), "true") })
	for released := 0; c.isWaiting(politeUser); released++ {
		if released > queued/3 {
			t.Fatalf("the other account still waits after %d requests of the flood", released)
		}
		slow.release <- struct{}{}
	}
	c.must(<-served)
}
