package localimage

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"regexp"
)

// AddLibraries adds those that a program loads to an image's files.
func AddLibraries(files map[string][]byte, program string) error {
	file, err := elf.Open(program)
	if err != nil {
		return fmt.Errorf("reading %s: %w", program, err)
	}
	defer func() { _ = file.Close() }()
	// ldd fails for a static program.
	if file.Section(".interp") == nil {
		return nil
	}
	listing, err := exec.Command("ldd", program).Output()
	if err != nil {
		return fmt.Errorf("listing the libraries of %s: %w", program, err)
	}
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(listing), -1) {
		if files[library] != nil {
			continue
		}
		files[library], err = os.ReadFile(library)
		if err != nil {
			return fmt.Errorf("reading a library of %s: %w", program, err)
		}
	}
	return nil
}
