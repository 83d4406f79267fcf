package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"berth/internal/cli/version"
)

func (p Program) versionCommand(out io.Writer) Command {
	printVersion := func(context.Context, []string) error { return p.printVersion(out) }
	return Command{Name: "version", Summary: "print the version", withoutConfig: true, Define: func(*pflag.FlagSet) Action { return printVersion }}
}

func (p Program) printVersion(out io.Writer) error {
	_, err := fmt.Fprintln(out, p.Name, version.String())
	if err != nil {
		return fmt.Errorf("printing the version: %w", err)
	}
	return nil
}

// helpCommand describes the program's commands, and itself.
func (p Program) helpCommand(out io.Writer) Command {
	printHelp := func(_ context.Context, args []string) error {
		// The flag has a group of commands, such as "token", lead to the overview.
		command, _, err := p.find(append(args, "--help"))
		if err != nil {
			return Misuse(err)
		}
		flags, _ := p.define(command)
		return p.printHelp(out, command, flags)
	}
	help := Command{
		Name:          "help",
		Args:          "[COMMAND]",
		Summary:       "describe the program or a command",
		withoutConfig: true,
		Define:        func(*pflag.FlagSet) Action { return printHelp },
	}
	p.Commands = append(slices.Clip(p.Commands), help)
	return help
}

func (p Program) printHelp(out io.Writer, command Command, flags *pflag.FlagSet) error {
	text := p.overview()
	if command.Name != "" {
		text = fmt.Sprintf("Usage: %s\n\n%s%s.\n", p.synopsis(command), strings.ToUpper(command.Summary[:1]), command.Summary[1:])
	}
	if command.Help != "" {
		text += command.Help + "\n"
	}
	if flags.HasFlags() {
		text += "\nFlags:\n" + flags.FlagUsagesWrapped(120)
	}
	_, err := io.WriteString(out, text)
	if err != nil {
		return fmt.Errorf("printing the help: %w", err)
	}
	return nil
}

func (p Program) overview() string {
	width := 0
	for _, command := range p.Commands {
		width = max(width, len(p.synopsis(command)))
	}
	text := p.Name + " " + p.Summary + "\n\nUsage:\n"
	for _, command := range p.Commands {
		text += fmt.Sprintf("  %-*s  %s\n", width, p.synopsis(command), command.Summary)
	}
	return text
}

func (p Program) synopsis(command Command) string {
	return strings.Join(strings.Fields(p.Name+" "+command.Name+" "+command.Args), " ")
}
