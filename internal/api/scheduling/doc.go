// Package scheduling has the defaults, validation and columns of the API group scheduling.k8s.io.
package scheduling
