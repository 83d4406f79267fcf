// Package settings carries the server's configuration file through a backup.
package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"berth/internal/cli"
)

// Portable returns the keys of a configuration file that hold on any machine, which are all but the store's place.
func Portable(path string) (string, error) {
	entries, err := cli.ConfigEntries(path)
	if err != nil {
		return "", err
	}
	local := []string{"data-dir", "etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-compaction-interval"}
	portable := &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range entries {
		if !slices.ContainsFunc(local, entry.Sets) {
			portable.Content = append(portable.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: entry.Key}, entry.Value)
		}
	}
	if len(portable.Content) == 0 {
		return "", nil
	}
	encoded, err := yaml.Marshal(portable)
	return string(encoded), err
}

// Restore adds the saved settings to a new machine's configuration file that has none yet, and says what it has done.
func Restore(path, saved string, newMachine bool) (report string, err error) {
	present, err := Portable(path)
	if err != nil || saved == "" || saved == present {
		return "", err
	}
	listed := "\n\n" + strings.TrimSpace(saved) + "\n"
	notApplied := "The backup has these settings, which were not applied. Compare them with yours:" + listed
	if present != "" || !newMachine {
		return notApplied, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return notApplied, nil
	} else if err != nil {
		return "", fmt.Errorf("adding the saved settings: %w", err)
	}
	// A document of its own goes with any style of what is there.
	_, err = fmt.Fprint(file, "\n---\n# Restored from a backup.\n", saved)
	return "These settings were added to " + path + ":" + listed, errors.Join(err, file.Sync(), file.Close())
}
