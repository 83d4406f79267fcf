package desired

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
)

// Revision is a digest of an object's contents, made once where the object is read. Equal revisions mean equal
// contents, whichever copy holds them. The zero value stands for no object.
//
// A revision covers Secrets, so it is never stored or logged.
type Revision [16]byte

// Pod is a version of a pod as its source has it. Neither the source nor a receiver may change it.
type Pod struct {
	// This makes == a compile error, as it would compare the pointers.
	_ [0]func()
	*v1.Pod
	revision Revision
}

// NewPod takes over a pod that no other goroutine uses yet.
func NewPod(pod *v1.Pod) Pod {
	// The protobuf encoding sorts maps, so equal pods give equal bytes.
	encoded, err := pod.Marshal()
	if err != nil {
		// A pod that cannot be encoded counts as changed each time, which is the safe side.
		encoded = []byte(rand.Text())
	}
	digest := newDigest()
	digest.add(encoded)
	return Pod{Pod: pod, revision: digest.revision()}
}

// FromStored copies the parts of a stored pod that affect how it runs.
func FromStored(stored *v1.Pod, source string) Pod {
	pod := &v1.Pod{ObjectMeta: *stored.ObjectMeta.DeepCopy(), Spec: *stored.Spec.DeepCopy()}
	pod.ResourceVersion = ""
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, SourceAnnotation, source)
	podspec.SetDefaults(pod)
	if Terminal(stored.Status.Phase) {
		pod.Status.Phase = stored.Status.Phase
	}
	for _, c := range stored.Status.Conditions {
		if slices.Contains(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: c.Type}) {
			pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: c.Type, Status: c.Status})
		}
	}
	return NewPod(pod)
}

// Revision identifies the pod's contents.
func (p Pod) Revision() Revision { return p.revision }

// digest writes each part with its length, so that no two sequences of parts give the same bytes.
type digest struct{ hash hash.Hash }

func newDigest() digest { return digest{sha256.New()} }

func (d digest) addNumber(number int) {
	// Writing to a hash cannot fail.
	_, _ = d.hash.Write(binary.AppendVarint(nil, int64(number)))
}

func (d digest) add(part []byte) {
	d.addNumber(len(part))
	_, _ = d.hash.Write(part)
}

func (d digest) addStrings(parts ...string) {
	for _, part := range parts {
		d.add([]byte(part))
	}
}

func (d digest) addData(data map[string][]byte) {
	d.addNumber(len(data))
	for _, key := range slices.Sorted(maps.Keys(data)) {
		d.addStrings(key)
		d.add(data[key])
	}
}

func (d digest) revision() Revision { return Revision(d.hash.Sum(nil)) }
