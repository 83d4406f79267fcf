package host

import (
	"slices"
	"strings"
)

// crashContext is how many bytes of output are shown on each side of a panic or a race.
const crashContext = 3000

// expectedPanic is a panic that a program raises on purpose, after it has logged the message and its cause on one line.
// etcd's scheduler recovers it, and raises another.
type expectedPanic struct {
	message, cause string
	// from is how many bytes the program had printed when the panic came to be expected.
	from int
}

// ExpectPanic keeps a panic with that message and cause from failing the test, if this process raises it from now on.
func (p *Process) ExpectPanic(message, cause string) {
	p.expectedPanic = &expectedPanic{message: message, cause: cause, from: len(p.Output())}
}

// findCrashes returns the output around a program's first data race, and around its panic unless that was expected.
func findCrashes(output string, expected *expectedPanic) (crashes []string) {
	around := func(at int) string { return output[max(0, at-crashContext):min(len(output), at+crashContext)] }
	if at := strings.Index(output, "DATA RACE"); at >= 0 {
		crashes = append(crashes, around(at))
	}
	if at := strings.Index(output, "\npanic: "); at >= 0 && !expected.explains(output, at) {
		crashes = append(crashes, around(at))
	}
	return crashes
}

// explains reports whether the panic at that offset of the output is the expected one.
func (e *expectedPanic) explains(output string, at int) bool {
	if e == nil || at < e.from || !strings.HasPrefix(output[at:], "\npanic: "+e.message+" [recovered]\n") {
		return false
	}
	return slices.ContainsFunc(strings.Split(output[e.from:at], "\n"), func(line string) bool {
		return strings.Contains(line, e.message) && strings.Contains(line, e.cause)
	})
}
