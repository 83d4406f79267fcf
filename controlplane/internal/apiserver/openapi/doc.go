// Package openapi holds the schemas of the served types. "make openapi" writes them.
package openapi
