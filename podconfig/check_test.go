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
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n  template:\n" +
		"    metadata: {labels: {app: web}}\n    spec:\n      containers:\n      - name: app\n        image: app\n"
	const service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec:\n  selector: {app: web}\n  ports: [{port: 80}]\n"
	const claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec:\n  accessModes: [ReadWriteOnce]\n  resources: {requests: {storage: 1Gi}}\n"
	const policy = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: web}\nspec:\n  podSelector: {matchLabels: {app: web}}\n  ingress: [{}]\n  egress: [{}]\n"
	const usesClaim = "      volumes:\n      - {name: v, persistentVolumeClaim: {claimName: data}}\n"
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
		"application":       {deployment + usesClaim, service + "---\n" + claim, nil},
		"misspelt workload": {strings.Replace(deployment, "Deployment", "Deploymnet", 1), secret, []string{`a.yaml:2 error kind: "Deploymnet" cannot be read here; did you mean "Deployment"?`}},
		"old version":       {strings.Replace(deployment, "apps/v1", "extensions/v1beta1", 1), secret, []string{`a.yaml:1 error apiVersion: is "extensions/v1beta1"; write apiVersion: apps/v1`}},
		"invalid workload":  {strings.Replace(deployment, "{labels: {app: web}}", "{labels: {app: wb}}", 1), secret, []string{"a.yaml:7 error spec.template.metadata.labels: Invalid value"}},
		"refused template":  {deployment + "      volumes:\n      - {name: v, csi: {driver: d}}\n", secret, []string{"a.yaml:13 error spec.template.spec.volumes[0].csi is not supported"}},
		"template's object": {deployment + "        envFrom: [{secretRef: {name: logn}}]\n", secret, []string{"a.yaml:12 warning spec.template.spec.containers[0].envFrom[0].secretRef: Secret default/logn"}},
		"no pod selected":   {deployment, strings.Replace(service, "app: web", "app: wbe", 1), []string{"b.yaml:5 warning spec.selector: no pod of these files has the labels app=wbe"}},
		"policy":            {deployment, policy, nil},
		"no pod isolated":   {deployment, strings.Replace(policy, "app: web", "app: wbe", 1), []string{"b.yaml:5 warning spec.podSelector: no pod of these files has the labels app=wbe"}},
		"idle ingress":      {deployment, policy + "  policyTypes: [Egress]\n", []string{"b.yaml:6 warning spec.ingress: has no effect"}},
		"idle egress":       {deployment, policy + "  policyTypes: [Ingress]\n", []string{"b.yaml:7 warning spec.egress: has no effect"}},
		"no such port":      {deployment, strings.Replace(service, "80", "80, targetPort: http", 1), []string{`b.yaml:6 warning spec.ports[0].targetPort: no selected pod has a port named "http"`}},
		"missing claim": {deployment + usesClaim, strings.Replace(claim, "name: data", "name: dat", 1),
			[]string{`a.yaml:13 warning spec.template.spec.volumes[0].persistentVolumeClaim.claimName: claim default/data is not among the valid objects of these files; did you mean "dat"?`}},
		"missing class":      {pod, claim + "  storageClassName: gp3\n", []string{"b.yaml:7 warning spec.storageClassName: there is no StorageClass gp3"}},
		"duplicate workload": {deployment, deployment, []string{"b.yaml:3 warning metadata.name: duplicate: Deployment default/web in b.yaml:3 is ignored"}},
		"ignored kinds": {pod, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}\n---\n{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: b}}\n---\n" +
			strings.Replace(pod, "name: web", "name: test\n  annotations: {helm.sh/hook: test}", 1),
			[]string{"b.yaml:1 note ServiceAccount a is ignored", "b.yaml:3 warning ServiceMonitor b is ignored", "b.yaml:5 note Pod test is ignored"}},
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
