package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"berth/internal/api"
	"berth/internal/controller/cache"
)

func TestAllowance(t *testing.T) {
	now := time.Unix(1e9, 0)
	nodes := cache.NewState(api.NewCatalog().Snapshot()).Nodes
	for name, key := range map[string]string{"tainted": "k", "silent": v1.TaintNodeUnreachable} {
		nodes.Put(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: key, Effect: v1.TaintEffectNoExecute}}}})
	}
	pods := func(count int, age time.Duration, status v1.PodStatus) []*v1.Pod {
		return slices.Repeat([]*v1.Pod{{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-age))}, Status: status}}, count)
	}
	pending := v1.PodStatus{Phase: v1.PodPending}
	for name, c := range map[string]struct {
		spec string
		pods []*v1.Pod
		want string
	}{
		"no pods":                      {"{}", nil, "500"},
		"some wait":                    {"{}", pods(100, time.Hour, pending), "400"},
		"nodes have taken them on":     {"{}", pods(900, time.Hour, v1.PodStatus{Phase: v1.PodPending, StartTime: &metav1.Time{Time: now}}), "500"},
		"the limit, for a moment":      {"{}", pods(500, time.Second, pending), "0 until 4s"},
		"the limit, for long":          {"{}", pods(500, time.Minute, pending), "0 TooManyPendingPods"},
		"a large template":             {"hostname: " + strings.Repeat("x", 1_000_000), nil, "8"},
		"a field that no node honours": {"resourceClaims: [{name: a, resourceClaimName: a}]", nil, "0 Unsupported"},
		"a tainted node":               {"nodeName: tainted", nil, "0 NodeTainted"},
		"tolerated":                    {"{nodeName: tainted, tolerations: [{key: k, operator: Exists}]}", nil, "500"},
		"tolerated for a while":        {"{nodeName: tainted, tolerations: [{key: k, operator: Exists, tolerationSeconds: 60}]}", nil, "500"},
		"tolerated for no time":        {"{nodeName: tainted, tolerations: [{key: k, operator: Exists, tolerationSeconds: 0}]}", nil, "0 NodeTainted"},
		"a silent node":                {"nodeName: silent", nil, "500"},
		"a silent node, for no time":   {"{nodeName: silent, tolerations: [{operator: Exists, tolerationSeconds: 0}]}", nil, "0 NodeTainted"},
	} {
		var template v1.PodTemplateSpec
		if err := yaml.UnmarshalStrict([]byte(c.spec), &template.Spec); err != nil {
			t.Fatal(err)
		}
		allowance := AllowanceOf(nodes, &template, c.pods, now)
		got := strings.TrimSpace(fmt.Sprint(allowance.Pods, " ", allowance.Reason))
		if !allowance.Wake.IsZero() {
			got += fmt.Sprint(" until ", allowance.Wake.Sub(now))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
