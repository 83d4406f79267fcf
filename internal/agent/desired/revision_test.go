package desired

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
)

func TestAPodsRevisionFollowsItsContentsAndNotItsAddress(t *testing.T) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{}}}
	for i := range 50 {
		pod.Labels[fmt.Sprint(i)] = "x"
	}
	first := NewPod(pod)
	if copied := NewPod(pod.DeepCopy()); copied.Revision() != first.Revision() {
		t.Error("a fresh copy counts as a change")
	}
	pod.Labels["7"] = "y"
	if reused := NewPod(pod); reused.Revision() == first.Revision() {
		t.Error("an edit behind the same pointer goes unnoticed")
	}
}

func TestEachDifferenceGivesAConfigAnotherRevision(t *testing.T) {
	withObject := func(name string, data, binary map[string][]byte) ConfigContents {
		ref := podspec.Ref{Kind: podspec.KindConfigMap, Name: name}
		other := podspec.Ref{Kind: podspec.KindSecret, Name: "other"}
		return ConfigContents{Objects: map[podspec.Ref]*Object{ref: NewObject(ref, data, binary), other: NewObject(other, nil, nil)}}
	}
	variants := func() map[string]ConfigContents {
		return map[string]ConfigContents{
			"empty":               {},
			"partial":             {State: ConfigPartial},
			"pending":             {State: ConfigPending, PendingReason: "a"},
			"pending for another": {State: ConfigPending, PendingReason: "b"},
			"a token":             {Tokens: map[podspec.TokenKind]string{{}: "a"}},
			"a renewed token":     {Tokens: map[podspec.TokenKind]string{{}: "b"}},
			"another lifetime":    {Tokens: map[podspec.TokenKind]string{{Seconds: 600}: "a"}},
			"an object":           withObject("a", map[string][]byte{"key": []byte("value")}, nil),
			"another name":        withObject("b", map[string][]byte{"key": []byte("value")}, nil),
			"a moved boundary":    withObject("a", map[string][]byte{"keyv": []byte("alue")}, nil),
			"binary data":         withObject("a", nil, map[string][]byte{"key": []byte("value")}),
		}
	}
	seen := map[Revision]string{(*Config)(nil).Revision(): "nil"}
	for name, contents := range variants() {
		revision := NewConfig(contents).Revision()
		if other, taken := seen[revision]; taken {
			t.Errorf("%q and %q have the same revision", name, other)
		}
		seen[revision] = name
		if NewConfig(variants()[name]).Revision() != revision {
			t.Errorf("%s: a fresh copy counts as a change", name)
		}
	}
}
