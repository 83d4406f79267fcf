package manifest

import (
	"encoding/binary"
	"strings"
	"testing"
)

// refusal returns the text of the error that the input must cause.
func refusal(t *testing.T, text string) string {
	t.Helper()
	objects, err := Parse("pod.yaml", []byte(text))
	if err == nil || len(objects.Pods) > 0 {
		t.Fatalf("got %d pods and error %v, want only an error", len(objects.Pods), err)
	}
	return err.Error()
}

func TestErrorsNameFileLineFieldAndCause(t *testing.T) {
	const app = "line 9: spec.containers[0]."
	for name, test := range map[string]struct{ text, want string }{
		"empty":                 {"", "is empty"},
		"only comments":         {"# soon\n---\n", "is empty"},
		"only a BOM":            {"\xff\xfe", "is empty"},
		"Latin-1":               {webPod + "# caf\xe9\n", "line 9: is not UTF-8"},
		"zeroed tail":           {webPod + "\x00\x00", "line 9: is not UTF-8"},
		"UTF-16 without a mark": {string(wide(binary.LittleEndian, webPod)), "line 1: is not UTF-8 text, or UTF-16 with a byte order mark; save"},
		"half a character":      {string(wide(binary.LittleEndian, "\uFEFF"+webPod+"# a")) + "b", "ends in the middle of a UTF-16 character"},
		"half a surrogate pair": {string(wide(binary.LittleEndian, "\uFEFF"+webPod+"# a")) + "\x3d\xd8", "ends in the middle of a UTF-16 character"},
		"infinity":              {webPod + "    args: [.inf]\n", app + "args[0]: expected text, found a number"},
		"boolean for text":      {webPod + "    args: [true]\n", app + "args[0]: expected text, found true or false"},
		"list for a quantity":   {webPod + "    resources: {limits: {cpu: [1]}}\n", app + "resources.limits[cpu]: expected a quantity, such as 500m or 64Mi, found a list"},
		"bad time":              {webPod + "status: {startTime: noon}\n", `line 9: status.startTime: expected a whole number, a name or a time, found "noon"`},
		"several, in order":     {webPod + "    tty: 1\n    imag: a\n    args: [!a b]\n", app + "tty: expected true or false without quotes, found a number; line 10: spec.containers[0].imag: unknown field; did you mean \"image\"?; line 11: "},
		"text for items":        {"apiVersion: v1\nkind: List\nitems: none\n", "line 3: items: expected a list, found text"},
		"web page":              {"<html>Sign in</html>", "line 1: expected an object"},
		"misspelt field":        {webPod + "    comand: [x]\n", app + `comand: unknown field; did you mean "command"?`},
		"wrong case":            {webPod + "    workingdir: /\n", app + `workingdir: unknown field; did you mean "workingDir"?`},
		"misplaced field":       {webPod + "    hostNetwork: true\n", app + "hostNetwork: unknown field; check its spelling and indentation"},
		"misspelt in JSON":      {"{\n\"apiVersion\": \"v1\",\n\"kind\": \"Pod\",\n\"spek\": {}}", "line 4: spek: unknown field"},
		"repeated field":        {webPod + "    image: other\n", app + "image: is already set on line 8"},
		"missing separator":     {webPod + webPod, "line 9: apiVersion: is already set on line 1"},
		"text for a list":       {webPod + "    command: sleep 1\n", app + "command: expected a list, found text"},
		"number for text":       {webPod + "    args: [1]\n", app + "args[0]: expected text, found a number"},
		"quoted boolean":        {webPod + "    tty: \"true\"\n", app + "tty: expected true or false"},
		"fraction":              {webPod + "    ports: [{containerPort: 80.5}]\n", app + "ports[0].containerPort: expected a whole number"},
		"overflow":              {webPod + "    ports: [{containerPort: 4294967376}]\n", app + "ports[0].containerPort: expected a whole number"},
		"bad quantity":          {webPod + "    resources: {limits: {memory: 64MB}}\n", app + "resources.limits[memory]: expected a quantity"},
		"invalid value":         {webPod + "    imagePullPolicy: Often\n", app + `imagePullPolicy: Unsupported value: "Often"`},
		"missing field":         {webPod + "  - name: second\n", "line 9: spec.containers[1].image: Required value"},
		"blank item":            {webPod + "  -\n", "line 9: spec.containers[1]: is empty"},
		"merge of text":         {webPod + "    <<: base\n", "line 9: spec.containers[0]: << can merge only objects"},
		"tab":                   {webPod + "\targs: []\n", "line 9: found a tab character that violates indentation (not valid YAML; indent with spaces"},
		"bad indentation":       {webPod + "    tty: true\n   stdin: true\n    args: []\n", "line 10: did not find expected key"},
		"open bracket":          {webPod + "    args: [a\n    tty: true\n", "line 9: did not find expected ',' or ']'"},
		"unknown anchor":        {webPod + "    workingDir: *a\n    tty: true\n", "line 9: a value starts with *"},
		"colour code":           {webPod + "    args: [\x1b]\n    tty: true\n", "line 9: control characters"},
		"code fence":            {"```yaml\n" + webPod + "```\n", "line 1: found character that cannot start"},
		"no-break space":        {"apiVersion:\u00A0v1\nkind: Pod\n", "line 2: mapping values are not allowed in this context (not valid YAML; replace the no-break"},
		"cut JSON":              {"{\n\"kind\": \"Pod\",\n\"spec\": {", "line 3: the text ends too early"},
		"no kind":               {"apiVersion: v1\n", "line 1: kind: is missing"},
		"other kind":            {webPod + "---\napiVersion: apps/v1\nkind: Widget\n", `line 11: kind: "Widget" cannot be read here`},
		"other kind listed":     {"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Widget}\n", `line 4: kind: "Widget" cannot be read here`},
		"other version":         {strings.Replace(webPod, "v1", "v2", 1), `line 1: apiVersion: is "v2"`},
		"cut before items":      {"apiVersion: v1\nkind: List\n", "line 1: items: is missing"},
		"cut after items":       {"apiVersion: v1\nkind: List\nitems:\n", "line 1: items: is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, want := refusal(t, test.text), "pod.yaml: "+test.want; !strings.HasPrefix(got, want) {
				t.Errorf("error = %s\nwant    %s", got, want)
			}
		})
	}
}

func TestErrorsQuoteNoEnvValue(t *testing.T) {
	for _, env := range []string{
		"{A: s3cret}",
		"[A=s3cret]",
		"[{name: A=s3cret}]",
		"[{name: A, value:s3cret}]",
		"[{name: A, value s3cret}]",
		"[{name: A, value: my,s3cret}]",
		"[{name: A, valeu: s3cret}]",
		"[{name: A, value: [s3cret]}]",
		"[{name: A, value: *s3cret}]",
		"[{name: A, value: !s3cret }]",
		`[{name: A, value: "s3cret\0"}]`,
		`[{name: A, value: "s3cret}]`,
		"[{name: A, value: s3cret, value: s3cret}]",
		"[{name: A, value: s3cret, valueFrom: {}}]",
		"[{name: A, valueFrom: s3cret}]",
	} {
		if got := refusal(t, webPod+"    env: "+env+"\n"); strings.Contains(got, "s3cret") {
			t.Errorf("env %s: error = %s", env, got)
		}
	}
}
