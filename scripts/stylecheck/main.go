// Command stylecheck holds the Go and Markdown files that it is given to the rules that golangci-lint has no linter for.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// finding is one breach of a rule.
type finding struct {
	line    int
	message string
}

func main() {
	failed := false
	for _, path := range os.Args[1:] {
		findings, err := checkFile(path)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			failed = true
		}
		for _, found := range findings {
			fmt.Printf("%s:%d: %s\n", path, found.line, found.message)
			failed = true
		}
	}
	if failed {
		os.Exit(1)
	}
}

func checkFile(path string) ([]finding, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading a file to check: %w", err)
	}
	if filepath.Ext(path) == ".go" {
		return checkGo(path, string(source))
	}
	return checkWords(path, string(source), 1), nil
}
