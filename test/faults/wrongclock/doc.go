// Package wrongclock shifts the wall clock of the one program that imports it, which no Linux namespace can do.
// overlay.json adds that import to a build of the agent, so only its main package is compiled again.
package wrongclock
