package podconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
)

func TestCheckPutsEachFindingOnItsLine(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: app\n    image: app\n"
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: hunter2}\n"
	for name, test := range map[string]struct {
		a, b string
		want []string
	}{
		"good":            {pod + "    envFrom: [{secretRef: {name: login}}, {secretRef: {name: more, optional: true}}]\n", secret, nil},
		"syntax":          {pod + "\targs: []\n", secret, []string{"a.yaml:9 error found a tab"}},
		"empty":           {pod, "", []string{"b.yaml:0 error is empty"}},
		"misspelt field":  {pod + "    comand: []\n", secret, []string{`a.yaml:9 error spec.containers[0].comand: unknown field; did you mean "command"?`}},
		"misspelt kind":   {pod, strings.Replace(secret, "Secret", "secret", 1), []string{`b.yaml:2 error kind: "secret" cannot be read here; did you mean "Secret"?`}},
		"invalid":         {pod + "    ports:\n    - name: web\n      containerPort: 70000\n", secret, []string{"a.yaml:11 error spec.containers[0].ports[0].containerPort: Invalid value"}},
		"misspelt volume": {pod + "    volumeMounts: [{name: dta, mountPath: /d}]\n  volumes: [{name: data}]\n", secret, []string{`a.yaml:9 error spec.containers[0].volumeMounts[0].name: Invalid value: "dta": no volume has this name; add it to spec.volumes, or did you mean "data"?`}},
		"long name":       {strings.Replace(pod, "web", strings.Repeat("w", 250), 1), secret, []string{"a.yaml:4 error metadata.name: with the node's name"}},
		"not honoured": {pod + "  schedulerName: mine\n  volumes:\n  - name: v\n    csi: {driver: d}\n", secret,
			[]string{"a.yaml:9 warning spec.schedulerName is ignored", "a.yaml:12 error spec.volumes[0].csi is not supported"}},
		"duplicate": {pod, secret + "---\n" + pod, []string{"b.yaml:9 warning metadata.name: duplicate: pod default/web-node in b.yaml:9 is ignored, as a.yaml:4 defines it first"}},
		"missing object": {pod + "    envFrom:\n    - secretRef: {name: logn}\n", secret,
			[]string{`a.yaml:10 warning spec.containers[0].envFrom[0].secretRef: Secret default/logn is not among the valid objects of these files; did you mean "login"?`}},
		"missing key": {pod + "  volumes:\n  - name: v\n    secret:\n      secretName: login\n      items: [{key: pasword, path: p}]\n", secret,
			[]string{`a.yaml:13 warning spec.volumes[0].secret.items[0].key: Secret default/login has no key "pasword"; did you mean "password"?`}},
		"bad secret": {pod, secret + "data: {token: hunter2!}\n---\n" + strings.Replace(secret, "password: ", "password:", 1),
			[]string{"b.yaml:5 error data[token]: is not valid base64", "b.yaml:10 error stringData: Invalid value"}},
	} {
		t.Chdir(t.TempDir())
		for file, text := range map[string]string{"a.yaml": test.a, "b.yaml": test.b} {
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		// The order of the arguments, and naming a file twice, must not matter.
		findings := Checker{NodeName: "node", Refusals: func(*v1.Pod) []string { return nil }}.Check([]string{"b.yaml", "."}).Findings
		if len(findings) != len(test.want) {
			t.Errorf("%s: got %v, want %q", name, findings, test.want)
			continue
		}
		for i, f := range findings {
			if got := fmt.Sprintf("%s:%d %s %s", filepath.Base(f.File), f.Line, f.Severity, f.Text); !strings.HasPrefix(got, test.want[i]) || strings.Contains(got, "hunter2") {
				t.Errorf("%s: got %q, want %q", name, got, test.want[i])
			}
		}
	}
}
