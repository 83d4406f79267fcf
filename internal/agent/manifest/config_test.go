package manifest

import (
	"strings"
	"testing"
)

func TestBadConfigIsNamedWithoutItsValues(t *testing.T) {
	const secret, configMap = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	for text, want := range map[string]string{
		secret + "data: {password: hunter2!}":                                                     "line 4: data[password]: is not valid base64",
		secret + "stringData: {password:hunter2}":                                                 "line 4: stringData: Invalid value",
		secret + "stringData: {password:hunter2 x: [1]}":                                          "line 4: stringData",
		secret + "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter2}": "format that docker login writes",
		configMap + "data: {port: 8080}":                                                          "line 4: data[port]: expected text, found a number; put it in quotes",
		configMap + "data: {a: b}\nbinaryData: {a: YQ==}":                                         "line 5: binaryData[a]: Duplicate value",
		configMap + "data: {a: " + strings.Repeat("x", 1<<20+1) + "}":                             "may not be more than 1048576 bytes",
		configMap + "data: {a: [" + strings.Repeat("1,", 600_000) + "]}":                          "YAML punctuation marks",
	} {
		if _, err := Parse("file", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.150q: got %v, want %q", text, err, want)
		}
	}
}
