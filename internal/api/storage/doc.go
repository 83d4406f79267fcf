// Package storage has the defaults, validation and columns of the API group storage.k8s.io.
package storage
