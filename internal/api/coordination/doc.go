// Package coordination has the defaults, validation and columns of the API group coordination.k8s.io.
package coordination
