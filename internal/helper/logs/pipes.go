package logs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A shim gives up on a stream for good at the first write that fails, as on a full disk, and the container would then block.
// So the helper holds the pipes from which the shim reads, and takes its place when it has closed a spool.

// Pipe is a shim's descriptor of the pipe to which a container writes one stream.
type Pipe struct {
	Path string `json:"path"`
	// Target is what the path leads to, such as "pipe:[1234]". It tells the pipe from whatever gets the path later.
	Target string `json:"target"`
}

// FindPipes takes a process that has been created and not started, and so has not redirected its output.
// It finds none for one with a terminal.
func FindPipes(pid int) (pipes [2]Pipe) {
	// What cannot be read has no pipe.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, parent, _ := strings.Cut(string(status), "\nPPid:\t")
	parent, _, _ = strings.Cut(parent, "\n")
	for _, stream := range streams() {
		pipes[stream].Target, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, stream+1))
	}
	folder := "/proc/" + parent + "/fd"
	descriptors, _ := os.ReadDir(folder)
	for _, descriptor := range descriptors {
		path := filepath.Join(folder, descriptor.Name())
		target, _ := os.Readlink(path)
		for i := range pipes {
			if target == pipes[i].Target && strings.HasPrefix(target, "pipe:") {
				pipes[i].Path = path
			}
		}
	}
	if pipes[Stdout].Path == "" || pipes[Stderr].Path == "" {
		return [2]Pipe{}
	}
	return pipes
}

// OpenPipes needs root. It returns one for each stream, or none if the shim has gone.
func (l Log) OpenPipes() (pipes []*os.File) {
	leadsTo := func(path, target string) bool {
		actual, err := os.Readlink(path)
		return err == nil && actual == target
	}
	for _, pipe := range l.Pipes {
		if !leadsTo(pipe.Path, pipe.Target) {
			break
		}
		// A file that blocks stays out of Go's poller, which each of the container's writes would wake.
		descriptor, err := unix.Open(pipe.Path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_NOCTTY, 0)
		if err != nil {
			break
		}
		_ = unix.SetNonblock(descriptor, false)
		file := os.NewFile(uintptr(descriptor), pipe.Target)
		pipes = append(pipes, file)
		if !leadsTo(pathOf(file), pipe.Target) {
			break
		}
		if len(pipes) == len(l.Pipes) {
			return pipes
		}
	}
	closeAll(pipes)
	return nil
}

func closeAll(pipes []*os.File) {
	for _, pipe := range pipes {
		// They are only read.
		_ = pipe.Close()
	}
}

// abandoned reports whether nobody else has the file open, which is when the kernel grants a lease.
func (s *spool) abandoned() bool {
	if _, err := unix.FcntlInt(s.file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return false
	}
	// Giving up a lease that is held cannot fail.
	_, _ = unix.FcntlInt(s.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return true
}

// takeOverPipe has the pump read the pipe from now on, if the shim no longer does.
func (s *spool) takeOverPipe() bool {
	if s.pipe == nil || s.draining || !s.abandoned() {
		return false
	}
	// Only a descriptor that does not block gets into the poller.
	descriptor, err := unix.FcntlInt(s.pipe.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	_ = errors.Join(unix.SetNonblock(descriptor, true), s.pipe.Close())
	s.pipe, s.draining = os.NewFile(uintptr(descriptor), s.pipe.Name()), true
	return true
}

// drain appends what the pipe holds to the spool, and drops what does not fit the disk. It does not wait.
func (s *spool) drain(buffer []byte) (n int, err error) {
	raw, err := s.pipe.SyscallConn()
	if err != nil || raw.Control(func(pipe uintptr) { n, err = unix.Read(int(pipe), buffer) }) != nil {
		return 0, io.EOF
	}
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return 0, nil
	case n <= 0:
		return 0, io.EOF
	}
	if _, err := s.file.Seek(0, io.SeekEnd); err == nil {
		_, _ = s.file.Write(buffer[:n])
	}
	return n, nil
}

// drainRest is for a container that has ended. Its pipe holds 1 MiB at most.
func (s *spool) drainRest(buffer []byte) {
	s.takeOverPipe()
	for left := 1 << 20; s.draining && left > 0; {
		n, _ := s.drain(buffer)
		if n == 0 {
			return
		}
		left -= n
	}
}
