// Package limits gives the built programs input at and past each limit of docs/limits.md, under a memory cap.
package limits

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

const (
	mebibyte = 1 << 20
	// memoryCap is in MiB.
	memoryCap = 512
)

// list returns a flow list, which is JSON too if its items are.
func list(item string, count int) string {
	return "[" + strings.Repeat(item+",", count-1) + item + "]"
}

// numbered repeats a format that takes a number.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func padded(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

// laughs is the classic alias bomb: nine to the power of nine values.
func laughs() string {
	text := "a0: &a0 " + list("ha", 9) + "\n"
	for i := range 8 {
		text += fmt.Sprintf("a%d: &a%[1]d %s\n", i+1, list(fmt.Sprint("*a", i), 9))
	}
	return text
}

func TestTheCapKillsAProcessThatOutgrowsIt(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		capped := h.CapMemory(32)
		fill := func(size string) string {
			dd := capped.Start("sh", "-c", `dd if=/dev/zero of=/dev/null count=1 bs="$0" 2>/dev/null; echo "<$?>"`, size)
			dd.Wait()
			return dd.Output()
		}
		h.Contains(fill("8M"), "<0>")
		h.Contains(fill("64M"), fmt.Sprintf("<%d>", 128+syscall.SIGKILL))
	})
}
