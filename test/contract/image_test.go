package contract

import (
	"errors"
	"slices"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/runtime"
	"berth/test/framework/host"
)

func TestTheImageSuppliesWhatTheSpecLeavesOut(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		reference := h.Registry.Push("configured:1", registryv1.Config{
			Entrypoint: []string{"/workload", "run"}, Cmd: []string{"--code=1"}, Env: []string{"A=image", "B=image"}, StopSignal: "SIGQUIT",
		}, nil)
		_, err := s.Image(s.ctx, reference)
		host.Equal(h, "an absent image is ErrNotFound", errors.Is(err, runtime.ErrNotFound), true)
		pulled, err := s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
		h.Must(err)
		s.image, err = s.Image(s.ctx, reference)
		h.Must(err)
		host.Equal(h, "image", host.JSON(h, s.image), host.JSON(h, pulled))
		host.Equal(h, "stop signal", pulled.StopSignal, "SIGQUIT")
		h.Contains(pulled.ID, h.Registry.Address+"/configured@sha256:")

		plain, withArgs, withCommand := s.spec("plain"), s.spec("args", "--code=2"), s.spec("command")
		withCommand.Command = []string{"/workload", "run"}
		withCommand.Env = append(withCommand.Env, "B=spec")
		for _, spec := range []runtime.ContainerSpec{plain, withArgs, withCommand} {
			s.run(spec)
		}
		for _, check := range [][4]string{
			{"plain", "args", "", "/workload run --code=1"}, {"args", "args", "", "/workload run --code=2"}, {"command", "args", "", "/workload run"},
			{"command", "env", "A", "image"}, {"command", "env", "B", "spec"},
		} {
			host.Equal(h, strings.Join(check[:3], " "), h.Evidence.Ask(check[0], check[1], check[2]), check[3])
		}
		if _, err := s.Pull(s.ctx, runtime.PullRequest{Reference: h.Registry.Address + "/absent:1"}); err == nil {
			h.T.Error("pulled an image that the registry lacks")
		}
	})
}

func TestTheListOfImagesFollowsPullsAndRemovals(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		listed := func(name string) (found []runtime.StoredImage) {
			all, err := s.ListImages(s.ctx)
			h.Must(err)
			return slices.DeleteFunc(all, func(image runtime.StoredImage) bool { return !slices.Contains(image.Names, name) })
		}
		reference := h.Registry.Push("listed:1", registryv1.Config{}, map[string][]byte{"/extra": []byte("more")})
		host.Equal(h, "entries before the pull", len(listed(reference)), 0)
		pulled, err := s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
		h.Must(err)
		byDigest, err := s.Pull(s.ctx, runtime.PullRequest{Reference: pulled.ID})
		h.Must(err)
		h.Contains(pulled.Digest, "sha256:")
		host.Equal(h, "the digest under another name", byDigest.Digest, pulled.Digest)
		found := listed(pulled.ID)
		if len(found) != 1 || found[0].Digest != pulled.Digest || !slices.Contains(found[0].Names, reference) || found[0].Bytes < 100_000 {
			h.T.Errorf("got %+v, want one entry with the tag, the digest and the workload's size", found)
		}
		h.Must(s.RemoveImage(s.ctx, reference, pulled.ID))
		host.Equal(h, "entries after the removal", len(listed(reference)), 0)
		host.Equal(h, "entries of another image", len(listed(h.Registry.Workload())), 1)
	})
}

func TestAnImageWhoseTagHasMovedOnCanBeRemoved(t *testing.T) {
	kernelContract(t, func(h *host.Host, s *subject) {
		pull := func(marker string) (reference string, image runtime.Image) {
			reference = h.Registry.Push("moving:1", registryv1.Config{}, map[string][]byte{"/" + marker: []byte(marker)})
			image, err := s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
			h.Must(err)
			return reference, image
		}
		dir, err := s.ImageDir(s.ctx)
		h.Must(err)
		unpacked := func() string { return h.Shell(`find "$1" -name '*-version' -printf '%f\n' | sort | xargs`, dir) }
		reference, old := pull("old-version")
		spec := s.spec("user")
		spec.Image = old
		user, err := s.Create(s.ctx, spec)
		h.Must(err)
		_, current := pull("new-version")
		host.Equal(h, "the files in the images' folder", unpacked(), "new-version old-version")
		// What was found before is never swapped for what the name leads to now.
		late := s.spec("late")
		late.Image = old
		if id, err := s.Create(s.ctx, late); !errors.Is(err, runtime.ErrNotFound) {
			h.Must(err)
			h.Must(s.Runtime.Start(s.ctx, id))
			host.Equal(h, "the image of a late container", h.Evidence.Ask("late", "read", "/old-version"), "old-version")
			h.Evidence.Exit("late", 0)
			h.Eventually(func() error { return s.Remove(s.ctx, id) })
		}
		// The collector asks again only after an error.
		err = s.RemoveImage(s.ctx, reference, old.ID)
		h.Must(s.Remove(s.ctx, user))
		if errors.Is(err, runtime.ErrInUse) {
			err = s.RemoveImage(s.ctx, reference, old.ID)
		}
		h.Must(err)
		h.Eventually(func() error { return host.Missing("["+unpacked()+"]", "[new-version]") })
		found, err := s.Image(s.ctx, reference)
		h.Must(err)
		host.Equal(h, "the tag's image", found.ID, current.ID)
	})
}
