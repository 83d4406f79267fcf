package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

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
	return err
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
