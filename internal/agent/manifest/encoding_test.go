package manifest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

func wide(order binary.AppendByteOrder, text string) []byte {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

// sample is a pod, and the ways in which editors and tools would save it.
type sample struct {
	pod   *v1.Pod
	forms map[string][]byte
}

func drawSample(t *rapid.T) sample {
	text := rapid.StringOf(rapid.RuneFrom([]rune("😀 \n\t\"'#:\\/*"), unicode.Latin, unicode.Han, unicode.Punct))
	name := rapid.StringMatching(`[a-z][a-z0-9]{0,8}`).Draw(t, "name")
	port := rapid.Int32Range(1, 65535).Draw(t, "port")
	arg := text.Draw(t, "arg")
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{Containers: []v1.Container{{
		Name: "app", Image: "nginx:1", Args: []string{arg, "two\nlines\n"}, Ports: []v1.ContainerPort{{ContainerPort: port}},
	}}}}
	asYAML := strings.Replace(webPod, "web", fmt.Sprintf("%q", name), 1) +
		fmt.Sprintf("    ports:\n    - containerPort: %d\n    args:\n    - %q\n    - |\n      two\n      lines\n", port, arg)
	typed := pod.DeepCopy()
	typed.APIVersion, typed.Kind = "v1", "Pod"
	asJSON, err := json.MarshalIndent(typed, "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	forms := map[string][]byte{}
	for syntax, clean := range map[string]string{"YAML": asYAML, "JSON": string(asJSON)} {
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		forms[syntax] = []byte(clean)
		forms[syntax+" CRLF"] = []byte(crlf)
		forms[syntax+" BOM"] = []byte("\uFEFF" + clean)
		forms[syntax+" PowerShell"] = wide(binary.LittleEndian, "\uFEFF"+crlf)
		forms[syntax+" UTF-16BE"] = wide(binary.BigEndian, "\uFEFF"+clean)
	}
	forms["YAML with comments"] = []byte("# {exported}\n" + strings.Replace(asYAML, "spec:", "spec: # \"what runs", 1))
	forms["JSON with comments"] = []byte("// exported\r\n/* by \"me\n*/" + strings.Replace(string(asJSON), `"spec": {`, `"spec": { // "what runs`, 1))
	return sample{pod, forms}
}

func TestEveryFormParsesAlike(t *testing.T) {
	for seed := range 100 {
		s := rapid.Custom(drawSample).Example(seed)
		for form, data := range s.forms {
			if got, err := Parse(form, data); err != nil || !equality.Semantic.DeepEqual(got.Pods, []*v1.Pod{s.pod}) {
				t.Fatalf("seed %d, %s: got %v, %v\nwant %v", seed, form, got.Pods, err, s.pod)
			}
		}
	}
}

func TestACutManifestNeverMeansNoPods(t *testing.T) {
	for seed := range 2 {
		for form, data := range rapid.Custom(drawSample).Example(seed).forms {
			for length := range len(data) {
				// The start of a YAML pod can be a valid pod; the start of a JSON one cannot.
				if got, err := Parse(form, data[:length]); err == nil && (len(got.Pods) != 1 || strings.HasPrefix(form, "JSON")) {
					t.Fatalf("seed %d, %s: %q gave %d pods and no error", seed, form, data[:length], len(got.Pods))
				}
			}
		}
	}
}
