// Package core has the defaults, validation and columns of the core API group.
package core
