// Package discovery has the defaults, validation and columns of the API group discovery.k8s.io.
package discovery
