// Package apps has the defaults, validation and columns of the API group apps.
package apps
