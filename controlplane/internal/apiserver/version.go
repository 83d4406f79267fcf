package apiserver

import (
	"runtime/debug"
	"strings"

	"k8s.io/apimachinery/pkg/version"
	libraryversion "k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/component-base/compatibility"
)

// apiVersion reports the Kubernetes release of the API types. The library's own report needs linker flags.
type apiVersion struct{ compatibility.EffectiveVersion }

func newVersion() apiVersion { return apiVersion{libraryversion.DefaultBuildEffectiveVersion()} }

func (v apiVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion = "v" + v.BinaryVersion().String() + ".0+berth"
	info.GitCommit = ""
	build, known := debug.ReadBuildInfo()
	if !known {
		return info
	}
	for _, module := range build.Deps {
		if module.Path == "k8s.io/api" {
			info.GitVersion = strings.Replace(module.Version, "v0.", "v1.", 1) + "+berth"
		}
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			info.GitCommit = setting.Value
		case "vcs.time":
			info.BuildDate = setting.Value
		}
	}
	return info
}
