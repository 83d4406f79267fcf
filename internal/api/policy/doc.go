// Package policy has the defaults, validation and columns of the API group policy.
package policy
