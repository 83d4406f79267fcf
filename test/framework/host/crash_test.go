package host

import (
	"strings"
	"testing"
)

func TestOnlyTheExpectedPanicIsExcused(t *testing.T) {
	const (
		earlier  = `{"level":"error","msg":"something else"}` + "\n"
		fullDisk = `{"level":"panic","msg":"failed to save snapshot","error":"write 0002.snap: no space left on device"}` +
			"\npanic: failed to save snapshot [recovered]\n\tpanic: execute job failed\n\ngoroutine 170 [running]:\n"
	)
	expected := &expectedPanic{message: "failed to save snapshot", cause: "no space left on device", from: len(earlier)}
	for name, c := range map[string]struct {
		output   string
		expected *expectedPanic
		crashes  int
	}{
		"no panic":                        {earlier, expected, 0},
		"the expected panic":              {earlier + fullDisk, expected, 0},
		"the same from another process":   {earlier + fullDisk, nil, 1},
		"the same before it was expected": {fullDisk, &expectedPanic{expected.message, expected.cause, len(fullDisk)}, 1},
		"another cause":                   {earlier + strings.Replace(fullDisk, "no space left on device", "input/output error", 1), expected, 1},
		"another panic after that line":   {earlier + strings.Replace(fullDisk, "panic: failed to save snapshot", "panic: runtime error", 1), expected, 1},
		"a race as well":                  {earlier + "WARNING: DATA RACE\n" + fullDisk, expected, 1},
	} {
		if got := findCrashes(c.output, c.expected); len(got) != c.crashes {
			t.Errorf("%s: found %d crashes, want %d: %q", name, len(got), c.crashes, got)
		}
	}
}
