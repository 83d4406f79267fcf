package probe

import (
	"fmt"
	"os"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/lifecycle/internal/probe/mask"
)

// minValue spares values such as "1" and "yes", which are in most output and are no secret.
const minValue = 4

// secrets are all that Berth knows the container to have been given in confidence.
func (t Target) secrets(probe *v1.Probe) (secrets mask.Secrets) {
	config := t.Config()
	for object := range config.Objects() {
		if object.Kind != podspec.KindSecret {
			continue
		}
		for _, value := range object.Data {
			secrets.Add(string(value))
		}
	}
	for token := range config.Tokens() {
		secrets.Add(token)
	}
	values := t.environment()
	for _, variable := range t.Container.Env {
		values = append(values, variable.Value)
	}
	if probe.HTTPGet != nil {
		for _, header := range probe.HTTPGet.HTTPHeaders {
			_, credential, _ := strings.Cut(header.Value, " ")
			values = append(values, header.Value, credential)
		}
	}
	for _, value := range values {
		if len(value) >= minValue {
			secrets.Add(value)
		}
	}
	return secrets
}

// environment has the values that the container started with, which a Secret that has changed since no longer has.
func (t Target) environment() (values []string) {
	// A container that has just exited has none.
	block, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", t.PID))
	for entry := range strings.SplitSeq(string(block), "\x00") {
		if name, value, _ := strings.Cut(entry, "="); name != "PATH" && name != "HOME" && name != "HOSTNAME" {
			values = append(values, value)
		}
	}
	return values
}
