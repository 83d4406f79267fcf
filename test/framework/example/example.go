// Package example is the application of examples/visits, which the README shows.
package example

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"berth/test/framework/host"
)

// Dir and script are as seen from a suite's folder.
const (
	Dir    = "../../examples/visits"
	script = "../../scripts/example-images.sh"
	// Greeting is on the page, and in web.yaml.
	Greeting = "Hello from Berth"
	Port     = ":30080"
	// Name and URL are those of WithHTTPS.
	Name = "visits.example.test"
	URL  = "https://" + Name
)

// WriteImages puts the archives of its images into a folder.
func WriteImages(h *host.Host, dir string) {
	h.T.Helper()
	h.Run(script, filepath.Dir(host.Program("mkimage")), dir)
}

// Manifests are by file name.
func Manifests(h *host.Host) map[string]string {
	h.T.Helper()
	entries, err := os.ReadDir(Dir)
	h.Must(err)
	manifests := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(Dir, entry.Name()))
		h.Must(err)
		manifests[entry.Name()] = string(content)
	}
	return manifests
}

// Install gives a host's agent the images and the manifests, which it returns.
func Install(h *host.Host) map[string]string {
	h.T.Helper()
	WriteImages(h, host.RootDir+"/images")
	manifests := Manifests(h)
	for name, content := range manifests {
		h.Write(filepath.Join(host.ManifestDir, name), content)
	}
	return manifests
}

// WithHTTPS is ingress.yaml, edited as its comment says.
func WithHTTPS(h *host.Host) string {
	h.T.Helper()
	return strings.NewReplacer(`"false"`, `"true"`, "visits.localhost", Name).Replace(Manifests(h)["ingress.yaml"])
}

// Visit is the number that a page shows, or 0.
func Visit(page string) int {
	match := regexp.MustCompile(`This is visit (\d+)\.`).FindStringSubmatch(page)
	if match == nil {
		return 0
	}
	visit, _ := strconv.Atoi(match[1])
	return visit
}
