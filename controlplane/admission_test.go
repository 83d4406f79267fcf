package controlplane_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/controlplane/controlplanetest"
	"berth/internal/api/refusal"
)

// plugin is an admission plugin of two functions, either of which may be nil.
type plugin struct {
	admit, validate func(admission.Attributes) error
}

func (plugin) Handles(admission.Operation) bool { return true }

func (p plugin) Admit(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if p.admit == nil {
		return nil
	}
	return p.admit(write)
}

func (p plugin) Validate(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if p.validate == nil {
		return nil
	}
	return p.validate(write)
}

func startWith(t *testing.T, p plugin) *cluster {
	return start(t, controlplanetest.Options{Controllers: true, AdmissionPlugins: []admission.Interface{p}})
}

func describeWrite(write admission.Attributes) string {
	return strings.TrimSuffix(fmt.Sprint(write.GetOperation(), " ", write.GetResource().Resource, "/", write.GetSubresource()), "/")
}

func (c *cluster) createDeployment() {
	c.t.Helper()
	labels := map[string]string{"app": "web"}
	deployment := &appsv1.Deployment{ObjectMeta: named("web"), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: v1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "web", Image: "example.test/web:1"}}},
		},
	}}
	c.must(errorOf(c.client.AppsV1().Deployments("default").Create(c.ctx, deployment, metav1.CreateOptions{})))
}

func (c *cluster) scaleDeploymentToZero() {
	c.t.Helper()
	c.must(errorOf(c.client.AppsV1().Deployments("default").Patch(c.ctx, "web", types.MergePatchType, []byte(`{"spec": {"replicas": 0}}`), metav1.PatchOptions{})))
}

func (c *cluster) awaitPods(options metav1.ListOptions, count int) {
	c.t.Helper()
	c.eventually(fmt.Sprint("there are ", count, " pods"), func() error {
		pods, err := c.client.CoreV1().Pods("default").List(c.ctx, options)
		if err != nil {
			return err
		}
		return equal(len(pods.Items), strconv.Itoa(count))
	})
}

func TestEverySortOfDirectWritePassesAdmission(t *testing.T) {
	var mu sync.Mutex
	seen := sets.New[string]()
	record := func(phase string, write admission.Attributes) {
		mu.Lock()
		defer mu.Unlock()
		if write.GetUserInfo().GetName() == user.APIServerUser {
			seen.Insert(phase + " " + describeWrite(write))
		}
	}
	c := startWith(t, plugin{
		admit: func(write admission.Attributes) error {
			record("admit", write)
			if describeWrite(write) == "CREATE pods" {
				metav1.SetMetaDataLabel(&write.GetObject().(*v1.Pod).ObjectMeta, "admitted", "true")
			}
			return nil
		},
		validate: func(write admission.Attributes) error {
			record("validate", write)
			return nil
		},
	})
	node := &v1.Node{ObjectMeta: named("a"), Status: v1.NodeStatus{
		Capacity:   v1.ResourceList{v1.ResourcePods: resource.MustParse("10")},
		Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
	}}
	c.must(errorOf(c.client.CoreV1().Nodes().Create(c.ctx, node, metav1.CreateOptions{})))
	c.createDeployment()
	c.awaitPods(metav1.ListOptions{LabelSelector: "admitted=true", FieldSelector: "spec.nodeName=a"}, 1)
	c.scaleDeploymentToZero()

	want := sets.New[string]()
	for _, write := range []string{"CREATE pods", "CREATE pods/binding", "CREATE events", "UPDATE replicasets", "UPDATE replicasets/status", "DELETE pods"} {
		want.Insert("admit "+write, "validate "+write)
	}
	c.eventually("admission has seen the controllers' writes", func() error {
		mu.Lock()
		defer mu.Unlock()
		return equal(sets.List(want.Difference(seen)), "[]")
	})
}

// A controller that took a refusal for an unknown outcome would send the same pod again, and then wait for longer than the test does.
func TestAControllerTakesARefusalAsDefinite(t *testing.T) {
	for name, answer := range map[string]error{
		"a webhook's 500": apierrors.NewInternalError(errors.New("not now")),
		"a webhook's 409": apierrors.NewConflict(v1.Resource("pods"), "web", errors.New("not now")),
		"a budget's 429":  apierrors.NewTooManyRequests("not now", 0),
		"a plain error":   errors.New("not now"),
	} {
		t.Run(name, func(t *testing.T) {
			var refused atomic.Value
			var podNames sync.Map
			refused.Store("CREATE pods")
			c := startWith(t, plugin{validate: func(write admission.Attributes) error {
				if describeWrite(write) != refused.Load() {
					return nil
				}
				if _, repeated := podNames.LoadOrStore(write.GetName(), true); repeated && write.GetOperation() == admission.Create {
					t.Errorf("the refused pod %s was sent again", write.GetName())
				}
				return answer
			}})
			awaitEvent := func(reason string) {
				t.Helper()
				c.eventually("an Event has the reason "+reason, func() error {
					events, err := c.client.CoreV1().Events("default").List(c.ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=ReplicaSet,reason=" + reason})
					if err != nil || len(events.Items) == 0 {
						return cmp.Or(err, errors.New("there is none"))
					}
					return equal(events.Items[0].Message, answer.Error())
				})
			}
			c.createDeployment()
			awaitEvent("FailedCreate")
			refused.Store("DELETE pods")
			c.awaitPods(metav1.ListOptions{}, 1)
			c.scaleDeploymentToZero()
			awaitEvent("FailedDelete")
			refused.Store("")
			c.awaitPods(metav1.ListOptions{}, 0)
		})
	}
}

func TestARefusalOverHTTPKeepsItsCodeAndIsDefinite(t *testing.T) {
	c := startWith(t, plugin{admit: func(write admission.Attributes) error {
		if write.GetName() == "refused" {
			return apierrors.NewInternalError(errors.New("not now"))
		}
		return nil
	}})
	_, err := c.client.CoreV1().ConfigMaps("default").Create(c.ctx, &v1.ConfigMap{ObjectMeta: named("refused")}, metav1.CreateOptions{})
	if !apierrors.IsInternalError(err) || !refusal.Is(err) || !strings.Contains(err.Error(), "not now") {
		t.Errorf("got %#v", err)
	}
}
