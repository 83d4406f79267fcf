// Package quantity guards the parser of Kubernetes' quantities, which takes minutes and gigabytes for one such as 1e-999999999.
package quantity

import "regexp"

// Remedy goes with a refusal.
const Remedy = "expected a quantity of at most 64 digits and an exponent below 100, such as 500m or 64Mi"

var oversized = regexp.MustCompile(`^[\s\pZ\x{85}\v]*[-+]?([\d.]{65}|[\d.]*[eE][-+]?\d{3})`)

// Oversized reports whether a text must not be parsed.
func Oversized(text string) bool { return oversized.MatchString(text) }
