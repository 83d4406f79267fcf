// Package clitest keeps what is written about a program's configuration true.
package clitest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"berth/internal/cli"
)

var update = flag.Bool("update", false, "rewrite the tables of keys in the docs")

// CheckTable compares the section under a heading with the table of the flags. With -update it rewrites the section.
func CheckTable(t *testing.T, path, heading string, define func(*pflag.FlagSet)) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, found := strings.Cut(string(page), heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", path, heading)
	}
	current, _, _ := strings.Cut(rest, "\n## ")
	if wanted := table(define); *update {
		if err := os.WriteFile(path, []byte(before+heading+"\n"+wanted+rest[len(current):]), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if current != wanted {
		t.Errorf("%s is out of date; run make docs", filepath.Base(path))
	}
}

func table(define func(*pflag.FlagSet)) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	define(flags)
	text := "\n| Key | Default | Meaning |\n|---|---|---|\n"
	flags.VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(flag)
		value := strings.Trim(flag.DefValue, "[]")
		if value != "" {
			value = "`" + strings.ReplaceAll(value, ",", "`, `") + "`"
		}
		keys := strings.Join(append([]string{flag.Name}, cli.Aliases(flag)...), "` or `")
		text += fmt.Sprintf("| `%s` | %s | %s |\n", keys, value, strings.ReplaceAll(usage, "|", `\|`))
	})
	return text
}

// CheckExamples requires a file to be all comments, and to be accepted once its examples are switched on.
// An example has no space after its #, unless it is indented.
func CheckExamples(t *testing.T, path string, define func(*pflag.FlagSet)) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if line := regexp.MustCompile(`(?m)^[^#\n].*`).Find(text); line != nil {
		t.Errorf("%s sets something: %s", path, line)
	}
	switchedOn := regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAll(text, []byte("$1"))
	if len(switchedOn) == len(text) {
		t.Errorf("%s has no examples", path)
	}
	program := cli.Program{ConfigFile: filepath.Join(t.TempDir(), filepath.Base(path)), Commands: []cli.Command{{
		Define: func(flags *pflag.FlagSet) cli.Action {
			define(flags)
			return func(context.Context, []string) error { return nil }
		},
	}}}
	if err := os.WriteFile(program.ConfigFile, switchedOn, 0o600); err != nil {
		t.Fatal(err)
	}
	if code := program.Run(t.Context(), nil, t.Output(), t.Output()); code != 0 {
		t.Errorf("the examples of %s give exit code %d", path, code)
	}
}
