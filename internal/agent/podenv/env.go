// Package podenv works out a container's environment.
package podenv

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Env is a set of variables in the order in which they were first set.
type Env struct {
	hostname string
	names    []string
	values   map[string]string
}

// Literal holds the variables whose values are written in the manifest. Only those expand in a probe's command.
func Literal(container *v1.Container) *Env {
	env := &Env{values: map[string]string{}}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env.set(variable.Name, variable.Value)
		}
	}
	return env
}

func (e *Env) set(name, value string) {
	if _, known := e.values[name]; !known {
		e.names = append(e.names, name)
	}
	e.values[name] = value
}

// List returns NAME=value entries. HOSTNAME is among them, but $(HOSTNAME) does not expand, as in Kubernetes.
func (e *Env) List() []string {
	var list []string
	if _, set := e.values["HOSTNAME"]; !set {
		list = append(list, "HOSTNAME="+e.hostname)
	}
	for _, name := range e.names {
		list = append(list, name+"="+e.values[name])
	}
	return list
}

// Expand replaces $(NAME) by its value and $$ by $. A reference to an unknown name stays as it is.
func (e *Env) Expand(text string) string {
	return e.expand(text, func(string) {})
}

// ExpandFully is Expand where a variable that is unknown or empty is an error.
func (e *Env) ExpandFully(text string) (expanded string, err error) {
	expanded = e.expand(text, func(name string) { err = fmt.Errorf("the variable %s is not set, or is empty", name) })
	return expanded, err
}

func (e *Env) expand(text string, empty func(name string)) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		reference, after, closed := strings.Cut(rest, ")")
		name, opened := strings.CutPrefix(reference, "(")
		value, known := e.values[name]
		if opened && closed && value == "" {
			empty(name)
		}
		switch {
		case !opened || !closed:
			value, after = "$", strings.TrimPrefix(rest, "$")
		case !known:
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = after
	}
}

// ExpandAll expands each word of a command line.
func (e *Env) ExpandAll(words []string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, e.Expand(word))
	}
	return expanded
}
