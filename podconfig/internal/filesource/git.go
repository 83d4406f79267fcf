package filesource

import (
	"os"
	"path/filepath"
)

// gitIsWriting reports whether a checkout is under way in the repository that holds a path. git first removes files
// and then writes them, and may spend any time in between on other folders.
func gitIsWriting(path string) bool {
	for ; ; path = filepath.Dir(path) {
		if _, err := os.Lstat(filepath.Join(path, ".git", "index.lock")); err == nil {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}
