package contract

import (
	"context"
	"io"
	"os/exec"
	"syscall"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"berth/test/framework/host"
	"berth/test/framework/memruntime"
)

// hostWorld gives the in-memory runtime the host's registry and the real workload, so that its evidence is as good as the others'.
type hostWorld struct {
	// root has /workload and /evidence.
	root string
}

func newHostWorld(h *host.Host) hostWorld {
	h.Run("cp", host.Program("workload"), h.Dir)
	return hostWorld{h.Dir}
}

func (hostWorld) Fetch(ctx context.Context, reference string) (contents memruntime.ImageContents, err error) {
	parsed, err := name.ParseReference(reference, name.Insecure)
	if err != nil {
		return contents, err
	}
	image, err := remote.Image(parsed, remote.WithContext(ctx))
	if err != nil {
		return contents, err
	}
	digest, err := image.Digest()
	if err != nil {
		return contents, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return contents, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return contents, err
	}
	c := file.Config
	contents = memruntime.ImageContents{Digest: digest.String(), Entrypoint: c.Entrypoint, Cmd: c.Cmd, Env: c.Env, User: c.User, StopSignal: c.StopSignal}
	for _, layer := range manifest.Layers {
		contents.Bytes += layer.Size
	}
	return contents, nil
}

func (w hostWorld) Launch(command memruntime.Command) (memruntime.Process, error) {
	process := &exec.Cmd{
		Path: command.Args[0], Args: command.Args, Env: command.Env, Dir: "/", Stdout: command.Stdout, Stderr: command.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Chroot: w.root},
	}
	if command.Stdin != nil {
		// With process.Stdin, Wait would also wait for the end of the input.
		input, err := process.StdinPipe()
		if err != nil {
			return nil, err
		}
		go func() {
			_, _ = io.Copy(input, command.Stdin)
			_ = input.Close()
		}()
	}
	return hostProcess{process}, process.Start()
}

type hostProcess struct{ command *exec.Cmd }

// Signal fails only for a process that has ended.
func (p hostProcess) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

func (p hostProcess) Wait() int32 {
	// The state tells the outcome.
	_ = p.command.Wait()
	if status := p.command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(p.command.ProcessState.ExitCode())
}
