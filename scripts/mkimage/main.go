// Command mkimage writes an image archive that runs one static program.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"berth/internal/localimage"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: mkimage NAME:TAG PROGRAM ARCHIVE")
	}
	if err := write(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func write(reference, programPath, archivePath string) error {
	tag, tagErr := name.NewTag(reference)
	program, readErr := os.ReadFile(programPath)
	if err := errors.Join(tagErr, readErr); err != nil {
		return err
	}
	image, err := localimage.Build(registryv1.Config{Entrypoint: []string{"/app"}, User: "65534:65534"}, map[string][]byte{"/app": program})
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(archivePath, tag, image); err != nil {
		return fmt.Errorf("writing the archive: %w", err)
	}
	return nil
}
