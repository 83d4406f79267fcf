package cli

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// fixture is a program with a flag of each kind. Its actions note the flags that are not at their defaults.
type fixture struct {
	Program
	dir, saw string
}

func newFixture(t *testing.T, config string) *fixture {
	f := &fixture{dir: t.TempDir()}
	f.Program = Program{Name: "prog", Summary: "does things.", ConfigFile: filepath.Join(f.dir, "prog.yaml"), Commands: []Command{
		{Summary: "serve", Define: f.serve},
		{Name: "pod show", Args: "POD", Summary: "show a pod", Define: f.show, Complete: func(_ context.Context, setting func(string) string) []string {
			return []string{"in-" + filepath.Base(setting("root-dir")), "on-" + setting("runtime")}
		}},
	}}
	if config != "" {
		if err := os.WriteFile(f.ConfigFile, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func (f *fixture) serve(flags *pflag.FlagSet) Action {
	flags.String("root-dir", "/default", "")
	runtime := flags.String("runtime", "auto", "")
	flags.Int("max-pods", 110, "")
	flags.Bool("cache", true, "")
	flags.Duration("period", time.Second, "")
	flags.TextVar(new(netip.Addr), "node-ip", netip.Addr{}, "an `address`")
	flags.StringSlice("bin-dir", []string{"/default"}, "")
	flags.StringArray("header", nil, "")
	flags.StringToString("labels", nil, "`KEY=VALUE`")
	flags.String("eviction", "disk<1", "")
	MarkFolders(flags, "root-dir", "bin-dir")
	MarkChoices(flags, "runtime", "auto", "docker")
	MarkPairs(flags, "header", ": ")
	MarkPairs(flags, "labels", "=")
	MarkPairs(flags, "eviction", "<")
	MarkAlias(flags, "max-pods", "podsLimit")
	return func(ctx context.Context, args []string) error {
		if *runtime == "podman" {
			return Misuse(fmt.Errorf("--runtime is %q", *runtime))
		}
		return f.note(flags)(ctx, args)
	}
}

func (f *fixture) show(flags *pflag.FlagSet) Action {
	flags.String("root-dir", "/default", "")
	return f.note(flags)
}

func (f *fixture) note(flags *pflag.FlagSet) Action {
	return func(_ context.Context, args []string) error {
		flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Value.String() != flag.DefValue && flag.Name != configFlag {
				args = append(args, flag.Name+"="+flag.Value.String())
			}
		})
		f.saw = strings.Join(args, " ")
		return nil
	}
}

// run returns the exit code, and what was noted or printed, with DIR for the file's folder.
func (f *fixture) run(t *testing.T, args ...string) (int, string) {
	var output strings.Builder
	f.saw = ""
	code := f.Run(t.Context(), args, &output, &output)
	return code, strings.ReplaceAll(f.saw+output.String(), f.dir, "DIR")
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("max-pods: 7\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for config, want := range map[string]string{
		"":                                      "",
		"# only\n\n# comments":                  "",
		"---\n":                                 "",
		"\uFEFF# é\r\nmax-pods: 7 # a few\r\n":  "max-pods=7",
		wide:                                    "max-pods=7",
		`{"maxPods": 7, "cache": false}`:        "max-pods=7 cache=false",
		"MAX_PODS: '7'":                         "max-pods=7",
		"--max-pods: 7":                         "max-pods=7",
		"podsLimit: 7\n---\nperiod: 1m":         "max-pods=7 period=1m0s",
		"nodeIP: 10.0.0.1":                      "node-ip=10.0.0.1",
		"Runtime: Docker\ncache: No":            "runtime=docker cache=false",
		"root-dir: state":                       "root-dir=DIR/state",
		"bin-dir: [/a, b]":                      "bin-dir=[/a,DIR/b]",
		"bin-dir: /a, /b":                       "bin-dir=[/a,/b]",
		"bin-dir: []\nlabels: {}\neviction: ''": "bin-dir=[] eviction=",
		"bin-dir:\n#  - /a\neviction:":          "",
		"header: 'A: b, c'":                     `header=["A: b, c"]`,
		"header:\n- A: b\n- 'C: d'":             "header=[A: b,C: d]",
		"header: {A: [b, c]}":                   "header=[A: b,A: c]",
		"labels: {version: 1.10}":               "labels=[version=1.10]",
		"labels: [a=b]":                         "labels=[a=b]",
		"eviction: {memory: 1Gi, disk: 5%}":     "eviction=memory<1Gi,disk<5%",
		"root-dir: &d /a\nbin-dir: [*d]":        "root-dir=/a bin-dir=[/a]",
	} {
		if code, got := newFixture(t, config).run(t); code != 0 || got != want {
			t.Errorf("%q: got %d and %q, want %q", config, code, got, want)
		}
	}
}

func TestMistakesAreLocatedWithoutTheirValues(t *testing.T) {
	for config, want := range map[string]string{
		"\nmaxPod: 7":                         `DIR/prog.yaml: line 2: maxPod: unknown key; did you mean "max-pods"?`,
		"header:\nAuthorization: hunter2":     "line 2: Authorization: unknown key; the keys are",
		"config: /other":                      "line 1: config: unknown key",
		"max-pods: 1\nmaxPods: 2":             "line 2: maxPods: is already set on line 1",
		"max-pods: 1\n---\npodsLimit: 2":      "line 3: podsLimit: is already set on line 1",
		"labels:\n  a: b\n  a: c":             "line 1: labels: the key on line 3 is already set on line 2",
		"max-pods: hunter2\nperiod: 20":       "line 1: max-pods: expected a whole number, such as 110\nDIR/prog.yaml: line 2: period: expected a duration with a unit, such as 1s",
		"cache: hunter2":                      "cache: expected true or false",
		"node-ip: hunter2":                    "node-ip: expected a valid address",
		"labels: hunter2":                     "labels: expected a map, or KEY=VALUE",
		"runtime: [hunter2]":                  "runtime: expected one value, found a list",
		"bin-dir: {a: hunter2}":               "bin-dir: expected text on line 1, found an object",
		"header: {A: x,hunter2}":              "header: expected text on line 1, found nothing",
		"header: !hunter2":                    "put it in quotes",
		"header: *hunter2":                    "put it in quotes",
		"header: A: hunter2":                  "DIR/prog.yaml: line 1: mapping values are not allowed",
		"header:hunter2":                      "line 1: expected keys, found text",
		"header=hunter2: x":                   "line 1: this is not a key",
		"{header: x,hunter2}":                 "line 1: this is not a key",
		"root-dir: ~/berth":                   "write the full path",
		"labels:\n\ta: b":                     "indent with spaces",
		"\n\nruntime: podman":                 "--runtime is \"podman\"\nDIR/prog.yaml: line 3: runtime is set here",
		strings.Repeat("#", maxConfigBytes+1): "larger than the limit of 256 KiB",
		"header:\n  A: &a [" + strings.Repeat("x,", 600) + "]\n  B: *a": "more than the limit of 1000 items",
	} {
		if code, got := newFixture(t, config).run(t); code != 2 || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.60q: got %d and %q, want %q", config, code, got, want)
		}
	}
}

func TestFlagsWinAndCommandsShareTheFile(t *testing.T) {
	f := newFixture(t, "root-dir: /file\nbin-dir: [/file]\nheader: {A: file}\nlabels: {a: file}")
	for args, want := range map[string]string{
		"--root-dir=/default --bin-dir=/flag --header=B:flag --labels=b=flag": "bin-dir=[/flag] header=[B:flag] labels=[b=flag]",
		"pod show web":                  "web root-dir=/file",
		"pod show web --root-dir /flag": "web root-dir=/flag",
		"--config=":                     "",
	} {
		if code, got := f.run(t, strings.Fields(args)...); code != 0 || got != want {
			t.Errorf("%s: got %d and %q, want %q", args, code, got, want)
		}
	}
	if _, got := newFixture(t, "runtime: docker").run(t, "--runtime=podman"); strings.Contains(got, "prog.yaml") {
		t.Errorf("a flag's mistake is blamed on the file: %s", got)
	}
}

func TestTheCommandLine(t *testing.T) {
	f := newFixture(t, "broken: [")
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"--version", 0, "prog devel\n"},
		{"version", 0, "prog devel\n"},
		{"help", 0, "  prog help [COMMAND]            describe the program or a command\n"},
		{"help pod", 0, "prog does things."},
		{"help pod show", 0, "Usage: prog pod show POD\n"},
		{"help pod shwo", 2, "did you mean \"pod show\"?"},
		{"pod help", 0, "prog does things."},
		{"pod", 2, "pod is a group of commands"},
		{"hlep", 2, "did you mean \"help\"?"},
		{"--help", 0, "  prog pod show POD              show a pod\n"},
		{"pod -h", 0, "prog does things."},
		{"pod show --help", 0, "Usage: prog pod show POD\n\nShow a pod.\n"},
		{"completion bash", 0, "__start_prog"},
		{"completion zsh", 0, "#compdef prog"},
		{"completion fish", 0, "complete -c prog"},
		{"completion csh", 2, "bash, zsh or fish"},
		{"pod shwo", 2, "prog: unknown command \"pod shwo\"; did you mean \"pod show\"?\nSee prog --help.\n"},
		{"--heder=hunter2", 2, "unknown flag: --heder; did you mean \"--header\"?\n"},
		{"--config=/no/such.yaml", 2, "open /no/such.yaml: no such file"},
		{"pod show", 2, "DIR/prog.yaml: line 1"},
	} {
		if code, got := f.run(t, strings.Fields(c.args)...); code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %d and %q, want %d and %q", c.args, code, got, c.code, c.want)
		}
	}
}

func TestNoTypoIsSteeredToADestructiveCommand(t *testing.T) {
	f := newFixture(t, "")
	f.Commands[1].Destructive = true
	if code, got := f.run(t, "pod", "shwo"); code != 2 || got != "prog: unknown command \"pod shwo\"\nSee prog --help.\n" {
		t.Errorf("got %d and %q", code, got)
	}
}

func TestCompletion(t *testing.T) {
	f := newFixture(t, "root-dir: /file\nruntime: docker")
	// The last word tells the shell to offer no files (4), or folders (16), or any (0).
	for line, want := range map[string]string{
		"":                            "completion help pod version :4",
		"pod ":                        "show :4",
		"--r":                         "--root-dir --runtime :4",
		"--runtime ":                  "auto docker :4",
		"--root-dir ":                 ":16",
		"--config ":                   ":0",
		"--max-pods ":                 ":4",
		"completion z":                "zsh :4",
		"pod show ":                   "in-file on-docker :4",
		"pod show --root-dir /flag i": "in-flag :4",
		"pod show web ":               ":4",
	} {
		_, got := f.run(t, append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
		got = strings.Join(strings.Fields(got), " ")
		if got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
