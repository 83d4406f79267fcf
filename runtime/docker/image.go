package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"

	"berth/runtime"
)

// Image implements runtime.Images.
func (r *Runtime) Image(ctx context.Context, ref string) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return runtime.Image{}, err
	}
	details, err := r.client.ImageInspect(ctx, named.String())
	if err != nil {
		return runtime.Image{}, classify(err)
	}
	found := runtime.Image{Handle: details.ID, ID: details.ID}
	for _, repoDigest := range details.RepoDigests {
		if digest, ok := strings.CutPrefix(repoDigest, reference.FamiliarName(named)+"@"); ok {
			found.ID = named.Name() + "@" + digest
		}
	}
	if details.Config != nil {
		found.StopSignal = details.Config.StopSignal
	}
	return found, nil
}

// Pull implements runtime.Images.
func (r *Runtime) Pull(ctx context.Context, request runtime.PullRequest) (runtime.Image, error) {
	named, err := reference.ParseDockerRef(request.Reference)
	if err != nil {
		return runtime.Image{}, err
	}
	progress, err := r.client.ImagePull(ctx, named.String(), image.PullOptions{})
	if err == nil {
		err = followProgress(progress)
	}
	if err != nil {
		return runtime.Image{}, fmt.Errorf("pulling %s: %w", request.Reference, classify(err))
	}
	return r.Image(ctx, request.Reference)
}

// followProgress reads a stream of progress messages to its end. Docker reports late failures in it.
func followProgress(stream io.ReadCloser) error {
	defer func() { _ = stream.Close() }()
	decoder := json.NewDecoder(stream)
	for {
		var message struct {
			ErrorDetail struct{ Message string }
		}
		if err := decoder.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if message.ErrorDetail.Message != "" {
			return errors.New(message.ErrorDetail.Message)
		}
	}
}
