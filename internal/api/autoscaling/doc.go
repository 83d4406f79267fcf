// Package autoscaling has the defaults, validation, columns and versions of the API group autoscaling.
package autoscaling
