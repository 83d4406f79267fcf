package interop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
)

// answer is all that a server said to one step, as values by path.
type answer map[string]string

// differences lists each path at which the answers differ, as "PATH: KUBERNETES | BERTH".
func differences(kubernetes, berth answer) (lines []string) {
	paths := sets.List(sets.KeySet(kubernetes).Union(sets.KeySet(berth)))
	// An object has nothing else in common with an error, or with one that is gone.
	for _, decisive := range []string{"gone", "code"} {
		if kubernetes[decisive] != berth[decisive] {
			paths = []string{decisive}
		}
	}
	for _, path := range paths {
		if kubernetes[path] != berth[path] {
			lines = append(lines, fmt.Sprintf("%s: %s | %s", path, cmp.Or(kubernetes[path], "-"), cmp.Or(berth[path], "-")))
		}
	}
	return lines
}

func (s *server) blamed(response []byte) string {
	var status metav1.Status
	s.host.Must(json.Unmarshal(response, &status))
	s.message = status.Message
	fields := sets.New[string]()
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			fields.Insert(cause.Field)
		}
	}
	return strings.Join(sets.List(fields), " ")
}

// warnedOf returns the first word of each warning, which is nearly always a field.
func (s *server) warnedOf(header http.Header) string {
	warnings, malformed := utilnet.ParseWarningHeaders(header.Values("Warning"))
	s.host.Must(errors.Join(malformed...))
	fields := sets.New[string]()
	for _, warning := range warnings {
		first, _, _ := strings.Cut(warning.Text, " ")
		fields.Insert(strings.TrimSuffix(first, ":"))
	}
	return strings.Join(sets.List(fields), " ")
}

// addStored adds the object as a later reader finds it, and its row of kubectl get -o wide.
func (s *server) addStored(result answer, step step) {
	stored := unstructured.Unstructured{Object: s.get(s.object)}
	if stored.GetKind() == "Status" {
		result["gone"] = "true"
		return
	}
	if stored.GetKind() == "FlowSchema" || stored.GetKind() == "APIService" {
		stored = s.awaitFirstCondition()
	}
	s.learnAliases(step, &stored)
	s.flatten(result, "", stored.Object)

	body := s.send(http.MethodGet, s.object, http.Header{"Accept": {"application/json;as=Table;v=v1;g=meta.k8s.io"}}, nil).body
	var table metav1.Table
	s.host.Must(json.Unmarshal(body, &table))
	if len(table.Rows) != 1 || len(table.Rows[0].Cells) != len(table.ColumnDefinitions) {
		s.host.T.Fatalf("%s: not a table of one full row: %s", step.source, body)
	}
	for i, column := range table.ColumnDefinitions {
		result[fmt.Sprintf("column[%d]", i)] = fmt.Sprint(column.Name, " ", column.Type, " ", column.Format, " ", column.Priority)
		cell := table.Rows[0].Cells[i]
		if column.Name == "Age" {
			cell = youngAge.ReplaceAllString(fmt.Sprint(cell), "YOUNG")
		}
		s.flatten(result, "cell "+column.Name, cell)
	}
	for _, condition := range table.Rows[0].Conditions {
		result["row "+string(condition.Type)] = fmt.Sprint(condition.Status, " ", condition.Reason)
	}
}

// awaitFirstCondition returns the object once the server has said whether what it refers to exists.
func (s *server) awaitFirstCondition() (schema unstructured.Unstructured) {
	s.host.Eventually(func() error {
		schema.Object = s.get(s.object)
		if conditions, _, _ := unstructured.NestedSlice(schema.Object, "status", "conditions"); len(conditions) == 0 {
			return fmt.Errorf("%s has no condition", s.object)
		}
		return nil
	})
	return schema
}

var (
	youngAge    = regexp.MustCompile(`^\d+s$`)
	tokenVolume = regexp.MustCompile(`kube-api-access-\w{5}\b`)
)

func (s *server) learnAliases(step step, object *unstructured.Unstructured) {
	// What the object has let go is forgotten, as a server may choose it again.
	earlier := s.aliases
	s.aliases = map[string]string{string(object.GetUID()): "UID"}
	alias := func(value, kind string) {
		switch {
		case s.aliases[value] != "":
		case earlier[value] != "":
			s.aliases[value] = earlier[value]
		case strings.Contains(step.argument, value):
			s.aliases[value] = value
		default:
			s.choices++
			s.aliases[value] = fmt.Sprint(kind, s.choices)
		}
	}
	if object.GetGenerateName() != "" {
		s.aliases[object.GetName()] = fmt.Sprint("NAME-OF-LENGTH-", len(object.GetName()))
	}
	encoded, err := object.MarshalJSON()
	s.host.Must(err)
	for _, name := range tokenVolume.FindAllString(string(encoded), -1) {
		alias(name, "TOKEN-VOLUME")
	}
	if object.GetKind() != "Service" {
		return
	}
	var service v1.Service
	s.host.Must(json.Unmarshal(encoded, &service))
	if address, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil && netip.MustParsePrefix("10.96.0.0/16").Contains(address) {
		alias(address.String(), "IP")
	}
	for _, port := range append(service.Spec.Ports, v1.ServicePort{NodePort: service.Spec.HealthCheckNodePort}) {
		if port.NodePort >= 30000 && port.NodePort <= 32767 {
			alias(fmt.Sprint(port.NodePort), "PORT")
		}
	}
}

var word = regexp.MustCompile(`[\w.-]+`)

// flatten adds every leaf of a JSON value. Only what cannot be equal on two servers is replaced.
func (s *server) flatten(result answer, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			s.flatten(result, strings.TrimPrefix(path+"."+key, "."), member)
		}
		if len(value) > 0 {
			return
		}
	case []any:
		for i, item := range value {
			s.flatten(result, fmt.Sprintf("%s[%d]", path, i), item)
		}
		if len(value) > 0 {
			return
		}
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	s.host.Must(encoder.Encode(value))
	text := strings.TrimSpace(encoded.String())
	switch moment, err := time.Parse(time.RFC3339, strings.Trim(text, `"`)); {
	case strings.HasPrefix(path, "metadata.managedFields"):
		// Ownership is the generic server's work, and the end-to-end tests of apply cover it.
	case strings.HasSuffix(path, "metadata.resourceVersion"):
		result[path] = "VERSION"
	case err == nil && !moment.Before(s.began):
		result[path] = "RECENT"
	default:
		result[path] = word.ReplaceAllStringFunc(text, func(word string) string {
			if alias, chosen := s.aliases[word]; chosen {
				return alias
			}
			return word
		})
	}
}
