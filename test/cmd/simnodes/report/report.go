// Package report is what simnodes tells the test that runs it.
package report

import "time"

const (
	// Address answers a GET with a Node for each name, as JSON.
	Address = "127.0.0.1:10256"
	// SentAnnotation holds the time, in nanoseconds since 1970, at which a test began to write it to a pod.
	SentAnnotation = "bench.berth.io/sent"
)

// Node is what one agent's watch of its pods has delivered.
type Node struct {
	// Lists counts how often the watch began.
	Lists int
	// Versions has each pod's resource version, by its name.
	Versions map[string]string
	// Delays are from each value of SentAnnotation to its arrival.
	Delays map[int64]time.Duration
}
