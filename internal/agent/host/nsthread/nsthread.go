// Package nsthread runs code that changes its thread's namespaces.
package nsthread

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Run calls work on a thread that ends afterwards, so no other goroutine inherits its namespaces.
func Run(work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- work()
			return
		}
		// The main thread cannot end, and /proc/self shows its namespaces. Holding it forces another.
		defer runtime.UnlockOSThread()
		result <- Run(work)
	}()
	return <-result
}
