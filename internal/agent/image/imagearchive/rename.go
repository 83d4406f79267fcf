package imagearchive

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Rename copies the output of docker save, and gives its image one name in place of any that it has.
func Rename(to io.Writer, from io.Reader, name string) error {
	reader, writer := tar.NewReader(from), tar.NewWriter(to)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("reading the archive: %w", err)
		}
		var content io.Reader = reader
		switch header.Name {
		case "oci-layout", "index.json":
			// Newer archives are also an OCI layout, whose names would go before those in manifest.json.
			continue
		case "manifest.json":
			manifest, err := renamedManifest(reader, name)
			if err != nil {
				return err
			}
			header.Size = int64(len(manifest))
			content = bytes.NewReader(manifest)
		}
		if err := writer.WriteHeader(header); err != nil {
			return fmt.Errorf("writing the header of %s: %w", header.Name, err)
		}
		if _, err := io.Copy(writer, content); err != nil {
			return fmt.Errorf("copying %s: %w", header.Name, err)
		}
	}
	if err := writer.Close(); err != nil {
		return fmt.Errorf("ending the archive: %w", err)
	}
	return nil
}

func renamedManifest(from io.Reader, name string) ([]byte, error) {
	var images []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := json.NewDecoder(from).Decode(&images); err != nil {
		return nil, fmt.Errorf("reading manifest.json: %w", err)
	}
	if len(images) != 1 {
		return nil, fmt.Errorf("the archive has %d images, and not one", len(images))
	}
	images[0].RepoTags = []string{name}
	manifest, err := json.Marshal(images)
	if err != nil {
		return nil, fmt.Errorf("encoding manifest.json: %w", err)
	}
	return manifest, nil
}
