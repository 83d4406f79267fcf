package node

import (
	"fmt"
	"os"
	"path/filepath"
)

// FindProgram returns where one of the agent's other programs must be, also with the error that it is not.
func FindProgram(name string) (string, error) {
	agent, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("finding the agent's own program: %w", err)
	}
	program := filepath.Join(filepath.Dir(agent), name)
	if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return program, fmt.Errorf("there is no program %s; install it beside berth-agent, from the same package or build", program)
	}
	return program, nil
}
