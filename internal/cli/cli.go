// Package cli is the command line of both programs: commands, help, the configuration file and shell completion.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"berth/internal/spelling"
)

// Program is one executable.
type Program struct {
	Name, Summary string
	// ConfigFile is the default of --config.
	ConfigFile string
	// Translate, if set, turns a document of that file in another program's format into keys. It names those that it leaves out.
	Translate func(document *yaml.Node) (keys *yaml.Node, ignored []string, err error)
	// The first command has no name, and is the program itself. Its flags are the keys of the configuration file.
	// A flag of another command takes its default from the key of the same name.
	Commands []Command
}

// Command is one thing that a program does.
type Command struct {
	// Name is one word or several, such as "token create".
	Name string
	// Args shows what follows the name, such as "POD".
	Args string
	// Summary is its line in the program's help. Help adds to that in its own.
	Summary, Help string
	// Define adds the command's flags, and returns what runs once they are filled in. It has no other effect.
	Define func(*pflag.FlagSet) Action
	// Complete offers values for the first argument. With TakesFiles the shell offers files for every argument.
	Complete   Completer
	TakesFiles bool
	// WithoutRoot lets the command go on when it may not read the default configuration file.
	WithoutRoot bool
	// Destructive marks a command that stops pods or discards data. It is never suggested for a typo.
	Destructive bool
	// withoutConfig marks the commands that every program has.
	withoutConfig bool
}

// Action runs a command with its arguments. If its error names a --flag that came from the configuration file,
// the file and line are added to it.
type Action func(ctx context.Context, args []string) error

// ExitCode is an error that ends the program with that code, and prints nothing.
type ExitCode int

// Interrupted is what a shell reports for Ctrl-C.
const Interrupted ExitCode = 130

func (c ExitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Misuse marks an error as a mistake on the command line or in the configuration, which exits with 2. Nil stays nil.
func Misuse(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// Main runs the process's command line, and exits.
func (p Program) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, stop)
	os.Exit(p.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run returns the exit code. The writers get help and errors, but not what an action prints.
func (p Program) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	p.Commands = append(slices.Clip(p.Commands), p.completionCommand(stdout), p.versionCommand(stdout))
	p.Commands = append(p.Commands, p.helpCommand(stdout))
	err := p.dispatch(ctx, args, stdout, stderr)
	if err == nil {
		return 0
	}
	if code, silent := errors.AsType[ExitCode](err); silent {
		return int(code)
	}
	_, _ = fmt.Fprintf(stderr, "%s: %v\n", p.Name, err)
	if _, misused := errors.AsType[usageError](err); misused {
		_, _ = fmt.Fprintf(stderr, "See %s --help.\n", p.Name)
		return 2
	}
	return 1
}

// dispatch does not leave parsing to cobra, which takes a stray word for a command and repeats it.
// Such a word is often the secret half of an unquoted header.
func (p Program) dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if isCompletionRequest(args) {
		return p.answerCompletion(ctx, args, stdout)
	}
	command, args, err := p.find(args)
	if err != nil {
		return Misuse(err)
	}
	flags, act := p.define(command)
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		return p.printHelp(stdout, command, flags)
	} else if err != nil {
		return Misuse(explainFlagError(flags, err))
	}
	if wanted, _ := flags.GetBool(versionFlag); wanted {
		return p.printVersion(stdout)
	}
	file, err := p.readConfig(flags)
	if errors.Is(err, os.ErrPermission) && command.WithoutRoot && !flags.Changed(configFlag) {
		_, _ = fmt.Fprintf(stderr, "%s: going on without %s, which this user may not read\n", p.Name, p.ConfigFile)
	} else if err != nil {
		return Misuse(err)
	}
	if err := file.fill(flags); err != nil {
		return Misuse(err)
	}
	if len(file.ignored) > 0 && command.Name == "" {
		_, _ = fmt.Fprintf(stderr, "%s: %s: ignoring these keys: %s\n", p.Name, file.path, strings.Join(file.ignored, ", "))
	}
	return file.cite(flags, act(ctx, flags.Args()))
}

const configFlag, versionFlag = "config", "version"

func newFlagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetOutput(io.Discard)
	return flags
}

func (p Program) define(command Command) (*pflag.FlagSet, Action) {
	flags := newFlagSet()
	if command.Name == "" {
		flags.Bool(versionFlag, false, "print the version")
	}
	if !command.withoutConfig {
		flags.String(configFlag, p.ConfigFile, "configuration `file`, with a key for each flag; flags win, and empty reads none")
		MarkFiles(flags, configFlag)
	}
	return flags, command.Define(flags)
}

// keys returns a new set of the flags that the configuration file can set.
func (p Program) keys() *pflag.FlagSet {
	flags := newFlagSet()
	p.Commands[0].Define(flags)
	return flags
}

// find returns the command that args begin with, and what follows it.
func (p Program) find(args []string) (Command, []string, error) {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return p.Commands[0], args, nil
	}
	var names []string
	var found Command
	depth := 1
	for _, command := range p.Commands[1:] {
		words := strings.Fields(command.Name)
		// A group can be a command too, so the longest name wins.
		if slices.Equal(words, args[:min(len(words), len(args))]) && len(command.Name) > len(found.Name) {
			found = command
		}
		names = append(names, command.Name)
		depth = max(depth, len(words))
	}
	if found.Name != "" {
		return found, args[len(strings.Fields(found.Name)):], nil
	}
	typed := args[:min(depth, len(args))]
	if last := typed[len(typed)-1]; last == "--help" || last == "-h" || last == "help" {
		return p.Commands[0], []string{"--help"}, nil
	}
	name := strings.Join(typed, " ")
	if slices.ContainsFunc(names, func(known string) bool { return strings.HasPrefix(known, name+" ") }) {
		return Command{}, nil, fmt.Errorf("%s is a group of commands; name one of them", name)
	}
	unknown := fmt.Errorf("unknown command %q", name)
	nearest := spelling.Nearest(name, names)
	if slices.ContainsFunc(p.Commands, func(command Command) bool { return command.Name == nearest && command.Destructive }) {
		return Command{}, nil, unknown
	}
	return Command{}, nil, withSuggestion(unknown, name, names)
}

func explainFlagError(flags *pflag.FlagSet, err error) error {
	unknown, is := errors.AsType[*pflag.NotExistError](err)
	if !is || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return withSuggestion(err, "--"+unknown.GetSpecifiedName(), names)
}

func withSuggestion(err error, unknown string, known []string) error {
	if suggestion := spelling.Suggest(unknown, known, ""); suggestion != "" {
		return fmt.Errorf("%w; %s", err, suggestion)
	}
	return err
}
