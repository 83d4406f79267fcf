package wrongclock

import (
	"log"
	"os"
	"syscall"
	"unsafe"
)

// offsetFile holds the shift in seconds, as 8 little-endian bytes. It is mapped, so a write to it steps the clock.
const offsetFile = "/run/clock-offset"

var (
	offset    *int64  //nolint:unused // The assembly uses it.
	trueClock uintptr //nolint:unused // The assembly uses it.
)

// divert has the Go runtime ask shiftedClock for the time, in place of the kernel's vDSO.
func divert(seconds *int64)

func shiftedClock() //nolint:unused // The assembly uses it.

func init() {
	file, err := os.Open(offsetFile)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		log.Fatal(err)
	}
	divert((*int64)(unsafe.Pointer(&mapped[0])))
}
