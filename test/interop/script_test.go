package interop

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/yaml"
)

// step is one request of a script. testdata/README.md describes the format.
type step struct {
	// source is FILE:LINE and the line.
	source string
	verb   string
	// code is the status that Kubernetes must answer with, so that a slip in a case cannot pass for agreement.
	code int
	// collection is the URL path of the kind, and name that of the object.
	collection, name string
	// base is the object that a create or replace starts from, and patch is merged into it or into the stored one.
	base, patch map[string]any
	// argument is the rest of the line.
	argument string
	// caller is the user whom the request impersonates, and then its groups. It is empty for the administrator.
	caller []string
	// warns has the fields that Kubernetes must warn about. With nil, warnings are not compared.
	warns *string
	// settles is a condition that the server itself gives a new object, which is compared only then.
	settles string
	// known holds each expected difference, with the name that the manual gives it.
	known map[string]string
}

func parseScript(file, text string, now time.Time) ([]step, error) {
	var steps []step
	var collection, base, at, settles string
	var caller []string
	objects := 0
	certificates, err := certificateVariables()
	if err != nil {
		return nil, err
	}
	for number, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		source := fmt.Sprintf("%s:%d: %s", file, number+1, line)
		word, rest, _ := strings.Cut(line, " ")
		switch word {
		case "", "#":
		case "collection":
			collection = rest
		case "base":
			base, at = rest, ""
		case "at":
			at = strings.Trim(rest, ".")
		case "settles":
			settles = rest
		case "as":
			caller = strings.Fields(rest)
		case "warns":
			if len(steps) == 0 {
				return nil, fmt.Errorf("%s: warnings must follow a request", source)
			}
			steps[len(steps)-1].warns = &rest
		case "!":
			if len(steps) == 0 {
				return nil, fmt.Errorf("%s: a difference must follow a request", source)
			}
			name, difference, _ := strings.Cut(rest, " ")
			steps[len(steps)-1].known[difference] = name
		case "create", "put", "await":
			objects++
			fallthrough
		case "update", "replace", "status", "approval", "scale", "select", "delete", "ask":
			s := step{source: source, verb: word, collection: collection, name: fmt.Sprint("case-", objects), caller: caller, settles: settles, known: map[string]string{}}
			expand := variables(objects, now).Replace
			if err := s.parse(expand(certificates.Replace(rest)), expand(certificates.Replace(base)), at); err != nil {
				return nil, fmt.Errorf("%s: %w", source, err)
			}
			steps = append(steps, s)
		default:
			return nil, fmt.Errorf("%s: unknown word %q", source, word)
		}
	}
	return steps, nil
}

// variables has times that are old enough for a column to show the same age throughout a run.
func variables(object int, now time.Time) *strings.Replacer {
	ago := func(hours time.Duration, layout string) string {
		return strconv.Quote(now.Add(-hours*time.Hour - time.Minute).UTC().Format(layout))
	}
	const micro = "2006-01-02T15:04:05.000000Z"
	return strings.NewReplacer("$N", strconv.Itoa(object), "$LONG", strings.Repeat("a", 64), "$MIB", strings.Repeat("a", 1<<20),
		"$20H", ago(20, time.RFC3339), "$30H", ago(30, time.RFC3339), "$MICRO20H", ago(20, micro), "$MICRO30H", ago(30, micro))
}

func (s *step) parse(rest, base, at string) (err error) {
	code, argument, _ := strings.Cut(rest, " ")
	s.argument = argument
	s.code, err = strconv.Atoi(code)
	if err != nil || s.verb == "select" || s.verb == "delete" {
		return err
	}
	if err := yaml.UnmarshalStrict([]byte("{"+base+"}"), &s.base); err != nil {
		return err
	}
	switch s.verb {
	case "status", "approval":
		at = "status"
	case "scale":
		at = "spec"
	}
	if rooted, isRooted := strings.CutPrefix(argument, "/ "); isRooted {
		argument, at = rooted, ""
	}
	if at != "" {
		argument = strings.ReplaceAll(at, ".", ": {") + ": {" + argument + strings.Repeat("}", strings.Count(at, ".")+1)
	}
	return yaml.UnmarshalStrict([]byte("{"+argument+"}"), &s.patch)
}

// merge is a JSON merge patch in which a number as key also reaches into a list. It changes target.
func merge(target, patch any) any {
	members, isObject := patch.(map[string]any)
	if !isObject {
		return patch
	}
	if list, isList := target.([]any); isList {
		for i := range list {
			if value, patched := members[strconv.Itoa(i)]; patched {
				list[i] = merge(list[i], value)
			}
		}
		return list
	}
	object, isObject := target.(map[string]any)
	if !isObject {
		object = map[string]any{}
	}
	for key, value := range members {
		object[key] = merge(object[key], value)
		if value == nil {
			delete(object, key)
		}
	}
	return object
}
