package results

import (
	"fmt"
	"strings"
)

// KnownFailures maps the name of each test that is known to fail to its cause.
type KnownFailures map[string]string

// ParseKnownFailures reads a list. A line at the margin is a cause, and the indented lines below it name its tests.
// Empty lines and those that start with # are ignored.
func ParseKnownFailures(text string) (KnownFailures, error) {
	known := KnownFailures{}
	cause, testsOfCause := "", 0
	for index, line := range strings.Split(text, "\n") {
		content := collapseSpaces(line)
		indented := strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
		switch {
		case content == "" || strings.HasPrefix(content, "#"):
		case !indented && cause != "" && testsOfCause == 0:
			return nil, fmt.Errorf("line %d: the cause before it has no test: %s", index+1, cause)
		case !indented:
			cause, testsOfCause = content, 0
		case cause == "":
			return nil, fmt.Errorf("line %d: the test has no cause above it", index+1)
		case known[content] != "":
			return nil, fmt.Errorf("line %d: the test is listed twice", index+1)
		default:
			known[content] = cause
			testsOfCause++
		}
	}
	if cause != "" && testsOfCause == 0 {
		return nil, fmt.Errorf("the last cause has no test: %s", cause)
	}
	return known, nil
}
