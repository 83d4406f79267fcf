package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/mailbox"
)

const (
	// warnEvery keeps a disk that is full now and then from filling the helper's own log.
	warnEvery = 10 * time.Minute
	// The kernel reports a close a moment before the file stops counting as open, so the pump looks several times after one.
	closeCheckEvery = 100 * time.Millisecond
	closeChecks     = 20
)

// Kept is a log whose output is being moved. It is safe for concurrent use.
type Kept struct {
	path     string
	identity fs.FileInfo
	watches  []int
	buffers  *sync.Pool
	// written and closed tell what has happened to a spool.
	written, closed mailbox.Signal
	done            chan struct{}

	mu sync.Mutex
	// pump is nil once done is closed.
	pump *pump
	// grown is closed when the log changes. It is nil while nobody waits.
	grown chan struct{}
}

func newKept(folder Folder, buffers *sync.Pool) (*Kept, error) {
	p, err := openPump(folder)
	if err != nil {
		return nil, err
	}
	identity, err := p.spools[0].file.Stat()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("looking at the spool: %w", err), p.close())
	}
	return &Kept{path: folder.Path, identity: identity, buffers: buffers, written: mailbox.NewSignal(), closed: mailbox.NewSignal(), done: make(chan struct{}), pump: p}, nil
}

// use runs work on the pump, unless that is closed.
func (k *Kept) use(work func(*pump, *buffers) error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.pump == nil {
		return ErrClosed
	}
	b, pooled := k.buffers.Get().(*buffers)
	if !pooled {
		b = new(buffers)
	}
	defer k.buffers.Put(b)
	sequence, size := k.pump.log.sequence, k.pump.log.size
	err := work(k.pump, b)
	if k.grown != nil && (k.pump.log.sequence != sequence || k.pump.log.size != size) {
		close(k.grown)
		k.grown = nil
	}
	return err
}

func (k *Kept) run(log *slog.Logger) {
	var warned time.Time
	var held, check <-chan time.Time
	for checks := 0; ; {
		select {
		case <-k.done:
			return
		case <-k.written:
		case <-held:
		case <-k.closed:
			checks, check = closeChecks, time.After(closeCheckEvery)
		case <-check:
			k.takeOverPipes()
			checks--
			if checks > 0 {
				check = time.After(closeCheckEvery)
			}
		}
		held = nil
		err := k.use(func(p *pump, b *buffers) error {
			err := p.step(b)
			if len(p.backlog.chunks) > 0 {
				k.written.Notify()
			} else if p.holds() {
				held = time.After(holdTime)
			}
			return err
		})
		if err != nil && !errors.Is(err, ErrClosed) && time.Since(warned) > warnEvery {
			log.Warn("cannot store a container's output; it is dropped until this passes", "path", k.path, "error", err)
			warned = time.Now()
		}
	}
}

// CatchUp returns when the output that the spools hold now has been moved, or has had to be dropped.
func (k *Kept) CatchUp() error {
	// What this lists and does not move is left to run.
	defer k.written.Notify()
	end := 0
	err := k.use(func(p *pump, b *buffers) error {
		err := p.backlog.list(p.spools, b.text[:])
		end = p.backlog.end()
		return err
	})
	for reached := false; !reached && !errors.Is(err, ErrClosed); {
		err = k.use(func(p *pump, b *buffers) error {
			err := p.step(b)
			reached = p.backlog.taken >= end
			return err
		})
	}
	return err
}

// Finish moves all that is left of a container that writes no more.
func (k *Kept) Finish() error {
	return k.use(func(p *pump, b *buffers) error {
		for _, s := range p.spools {
			s.drainRest(b.text[:])
		}
		return p.finish(b)
	})
}

// takePipes reports whether it has taken them, which it does once.
func (k *Kept) takePipes(pipes []*os.File) (taken bool) {
	_ = k.use(func(p *pump, _ *buffers) error {
		taken = len(pipes) == len(p.spools) && p.spools[Stdout].pipe == nil
		for i := 0; taken && i < len(pipes); i++ {
			p.spools[i].pipe = pipes[i]
		}
		return nil
	})
	if taken {
		// The shim may have given up while another helper was in charge.
		k.takeOverPipes()
	}
	return taken
}

func (k *Kept) takeOverPipes() {
	_ = k.use(func(p *pump, _ *buffers) error {
		for _, s := range p.spools {
			if s.takeOverPipe() {
				go k.drain(s, s.pipe)
			}
		}
		return nil
	})
}

// drain returns when the container or the pump has closed the pipe.
func (k *Kept) drain(s *spool, pipe *os.File) {
	raw, err := pipe.SyscallConn()
	for err == nil {
		// Closing the pipe waits for this call, so it must not wait for the lock.
		err = raw.Read(func(descriptor uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLIN}}, 0)
			return ready != 0
		})
		if err == nil {
			err = k.use(func(_ *pump, b *buffers) error {
				_, err := s.drain(b.text[:])
				return err
			})
		}
	}
}

// Grown is closed at the log's next change.
func (k *Kept) Grown() <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.grown == nil {
		k.grown = make(chan struct{})
	}
	return k.grown
}

// Done is closed when the Keeper has let go of the log.
func (k *Kept) Done() <-chan struct{} { return k.done }

func (k *Kept) close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.pump
	k.pump = nil
	close(k.done)
	return p.close()
}
