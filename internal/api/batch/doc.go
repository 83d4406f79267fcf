// Package batch has the defaults, validation and columns of the API group batch.
package batch
