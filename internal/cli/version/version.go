// Package version says which release of Berth a program is.
package version

import (
	"runtime/debug"
	"strings"
)

// release is stamped by the linker: -ldflags '-X berth/internal/cli/version.release=1.2.3'.
var release string

// String is the stamped release, or else the version that Go derived from the clone, or else "devel".
func String() string {
	if release != "" {
		return release
	}
	if build, known := debug.ReadBuildInfo(); known && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version[1:]
	}
	return "devel"
}
