// Package heldports is how a node tells the control plane which ports of load balancers its own programs hold.
package heldports

import (
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
)

// Annotation is on a Node, and holds Ports as JSON.
const Annotation = "io.berth.held-ports"

// Ports describes each port's holder, by Key.
type Ports map[string]string

// Key is such as 22/TCP.
func Key(port int32, protocol v1.Protocol) string { return fmt.Sprintf("%d/%s", port, protocol) }

// Of takes a damaged annotation for none.
func Of(node *v1.Node) (ports Ports) {
	if json.Unmarshal([]byte(node.Annotations[Annotation]), &ports) != nil {
		return nil
	}
	return ports
}

// String is the annotation's value, or "" for no ports.
func (p Ports) String() string {
	if len(p) == 0 {
		return ""
	}
	// Strings always have a JSON form.
	text, _ := json.Marshal(p)
	return string(text)
}
