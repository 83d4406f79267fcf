// Package networking has the defaults, validation and columns of the API group networking.k8s.io.
package networking
