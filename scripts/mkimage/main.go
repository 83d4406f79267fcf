// Command mkimage writes an image archive that has programs of this machine in /bin, with their libraries. It runs the first.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"berth/internal/localimage"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: mkimage NAME:TAG ARCHIVE PROGRAM...")
	}
	if err := write(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func write(reference, archivePath string, programs []string) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return fmt.Errorf("reading the image's name: %w", err)
	}
	files := map[string][]byte{}
	for _, program := range programs {
		files["/bin/"+filepath.Base(program)], err = os.ReadFile(program)
		if err != nil {
			return fmt.Errorf("reading a program: %w", err)
		}
		if err := localimage.AddLibraries(files, program); err != nil {
			return err
		}
	}
	image, err := localimage.Build(registryv1.Config{Entrypoint: []string{"/bin/" + filepath.Base(programs[0])}, Env: []string{"PATH=/bin"}, User: "65534:65534"}, files)
	if err != nil {
		return err
	}
	if err := tarball.WriteToFile(archivePath, tag, image); err != nil {
		return fmt.Errorf("writing the archive: %w", err)
	}
	return nil
}
