package results

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Comparison is how a run differs from the list of known failures.
type Comparison struct {
	// Picked counts the tests that were to run. Passed and KnownFailures count those that ended as expected.
	Picked, Passed, KnownFailures int
	// NewFailures are not listed, and failed or skipped themselves.
	NewFailures []string
	// NowPassing are listed, and passed.
	NowPassing []string
	// NoResult were picked, and never ended.
	NoResult []string
	// NoSuchTest are listed, and not in the suite.
	NoSuchTest []string
}

// Compare judges a run of the picked tests. The suite is the names of all tests.
func Compare(suite, picked []string, results map[string]Result, known KnownFailures) Comparison {
	c := Comparison{Picked: len(picked)}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if !slices.Contains(suite, name) {
			c.NoSuchTest = append(c.NoSuchTest, name)
		}
	}
	for _, name := range picked {
		result, ended := results[name]
		_, listed := known[name]
		switch {
		case !ended:
			c.NoResult = append(c.NoResult, name)
		case result == Passed && listed:
			c.NowPassing = append(c.NowPassing, name)
		case result == Passed:
			c.Passed++
		case listed:
			c.KnownFailures++
		default:
			c.NewFailures = append(c.NewFailures, name)
		}
	}
	return c
}

// OK reports whether some tests ran, and all was as the list says.
func (c Comparison) OK() bool {
	return c.Picked > 0 && c.Passed+c.KnownFailures == c.Picked && len(c.NoSuchTest) == 0
}

// String gives the counts, and names each test that is not as the list says.
func (c Comparison) String() string {
	var summary strings.Builder
	if c.Picked == 0 {
		summary.WriteString("The focus picks no conformance test.\n")
	} else {
		fmt.Fprintf(&summary, "Of %d tests, %d passed and %d failed as listed.\n", c.Picked, c.Passed+len(c.NowPassing), c.KnownFailures)
	}
	section := func(title string, names []string) {
		if len(names) > 0 {
			fmt.Fprintf(&summary, "%s (%d):\n  %s\n", title, len(names), strings.Join(names, "\n  "))
		}
	}
	section("Failed or skipped, and not listed", c.NewFailures)
	section("Passed, so remove them from the list", c.NowPassing)
	section("Without a result", c.NoResult)
	section("Listed, but the suite has no such test", c.NoSuchTest)
	return summary.String()
}
