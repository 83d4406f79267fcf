package logs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// container stands for the shim.
type container struct {
	t *testing.T
	Log
	spools  [2]*os.File
	written [2][]byte
}

func newContainer(t *testing.T, log Log) *container {
	log.Path = filepath.Join(t.TempDir(), "output.log")
	c := &container{t: t, Log: log}
	folder := c.folder()
	defer folder.Close()
	must(t, folder.CreateSpools())
	for _, stream := range streams() {
		spool, err := os.OpenFile(log.Spool(stream), os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		t.Cleanup(func() { _ = spool.Close() })
		c.spools[stream] = spool
	}
	return c
}

func (c *container) folder() Folder {
	folder, err := c.Open()
	must(c.t, err)
	return folder
}

func (c *container) pump() *pump {
	p, err := openPump(c.folder())
	must(c.t, err)
	return p
}

func (c *container) print(stream Stream, text string) {
	c.written[stream] = append(c.written[stream], text...)
	_, err := c.spools[stream].WriteString(text)
	must(c.t, err)
}

// stored returns each stream's output as the log has it.
func (c *container) stored() (output [2][]byte) {
	folder := c.folder()
	defer folder.Close()
	files, err := folder.Files(0)
	must(c.t, err)
	defer CloseFiles(files)
	for _, file := range files {
		text, err := io.ReadAll(file)
		must(c.t, err)
		if int64(len(text)) > c.MaxBytes || len(files) > c.MaxFiles {
			c.t.Errorf("%d files, of which one has %d bytes", len(files), len(text))
		}
		for line := range bytes.Lines(text) {
			record, ok := ParseRecord(line)
			if !ok || len(record.Time) != len("2006-01-02T15:04:05.000000000Z") {
				c.t.Fatalf("%q is no record", line)
			}
			output[record.Stream] = append(output[record.Stream], record.Text...)
		}
	}
	return output
}

func (c *container) diskUse() (total int64) {
	entries, err := os.ReadDir(filepath.Dir(c.Path))
	must(c.t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(c.t, err)
		total += min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
	}
	return total
}

// kill lets go of the files as the kernel would, with a record half written.
func (c *container) kill(p *pump) {
	if p.marked && p.log.current != nil {
		_, err := p.log.current.WriteString("2006-01-02T15:04:05.000000000Z stdout F half a rec")
		must(c.t, err)
	}
	p.marked = false
	must(c.t, p.close())
}

// Output arrives in random pieces, with lines from empty to longer than a record, while pumps are killed and replaced.
func TestEachStreamComesBackExactlyOnce(t *testing.T) {
	for seed := range uint64(8) {
		random, b := rand.New(rand.NewPCG(seed, 0)), new(buffers)
		c := newContainer(t, Log{MaxBytes: 256 << 10, MaxFiles: []int{3, 100}[seed%2], Terminal: seed%3 == 0})
		p := c.pump()
		for i := 0; len(c.written[Stdout]) < 1<<20; i++ {
			piece := strings.Repeat(fmt.Sprint(i, " "), random.IntN(1<<random.IntN(14))) + strings.Repeat("\n", random.IntN(3))
			c.print(Stream(random.IntN(2)), piece)
			switch event := random.IntN(100); {
			case event < 2:
				must(t, p.close())
				p = c.pump()
			case event < 6:
				c.kill(p)
				p = c.pump()
			case event < 30:
				must(t, p.step(b))
			}
		}
		must(t, errors.Join(p.finish(b), p.close()))
		stored := c.stored()
		for _, stream := range streams() {
			if written := c.written[stream]; !bytes.HasSuffix(written, stored[stream]) || c.MaxFiles == 100 && len(stored[stream]) != len(written) {
				t.Errorf("seed %d: wrote %d bytes to %s, and the %d that came back are not their end", seed, len(written), stream, len(stored[stream]))
			}
		}
		if kept := len(stored[Stdout]) + len(stored[Stderr]); kept < 400<<10 {
			t.Errorf("seed %d: only %d bytes were kept", seed, kept)
		}
	}
}

// The spool is freed in several steps, and the helper may be killed after each.
func TestAKillWhileTheSpoolIsFreedLosesAndRepeatsNothing(t *testing.T) {
	for lastStore := 1; lastStore <= 3; lastStore++ {
		for _, stored := range []bool{false, true} {
			c, b := newContainer(t, Log{MaxBytes: 8 << 20, MaxFiles: 2}), new(buffers)
			for i := range 2000 {
				c.print(Stdout, fmt.Sprintln("line", i))
			}
			p := c.pump()
			must(t, p.step(b))
			killed, stores := make(chan struct{}), 0
			go func() {
				defer close(killed)
				_ = p.spools[Stdout].trim(minTrimUnit, func() error {
					stores++
					if stores < lastStore || stored {
						_ = p.storeMark()
					}
					if stores == lastStore {
						runtime.Goexit()
					}
					return nil
				})
			}()
			<-killed
			p.marked = false
			must(t, p.close())
			c.print(Stdout, "the last line\n")
			must(t, Finish(c.folder()))
			if got := c.stored()[Stdout]; !bytes.Equal(got, c.written[Stdout]) {
				t.Errorf("killed at store %d (done: %t): %d bytes came back of %d", lastStore, stored, len(got), len(c.written[Stdout]))
			}
		}
	}
}

func TestAFloodStaysWithinTheCapAndLeavesWholeLines(t *testing.T) {
	for _, width := range []int{0, 200} {
		c, b := newContainer(t, Log{MaxBytes: 256 << 10, MaxFiles: 4}), new(buffers)
		limit, p := c.MaxBytes*int64(c.MaxFiles), c.pump()
		var lines strings.Builder
		for i := 0; lines.Len() < 6<<20; i++ {
			fmt.Fprintf(&lines, "%d%s\n", i, strings.Repeat(".", width))
		}
		// Each step moves a fifth of what has come.
		for text := lines.String(); text != ""; {
			piece := text[:min(len(text), 5*chunkSize+1)]
			text = text[len(piece):]
			c.print(Stdout, piece)
			must(t, p.step(b))
			if used := c.diskUse(); used > limit {
				t.Fatalf("width %d: %d bytes are in use, with a cap of %d", width, used, limit)
			}
		}
		must(t, errors.Join(p.finish(b), p.close()))
		stored := c.stored()[Stdout]
		if !bytes.HasSuffix(c.written[Stdout], append([]byte("\n"), stored...)) || c.diskUse() < limit-2*c.MaxBytes {
			t.Errorf("width %d: the %d bytes that are left are not the last lines, or too few: %.100q", width, len(stored), stored)
		}
	}
}

func TestRotationLeavesLongLinesWhole(t *testing.T) {
	c := newContainer(t, Log{MaxBytes: 1 << 20, MaxFiles: 3})
	for i := range 50 {
		c.print(Stdout, fmt.Sprintln(i, strings.Repeat("x", 100_000)))
		must(t, Finish(c.folder()))
		if stored := c.stored()[Stdout]; stored[0] == 'x' {
			t.Fatalf("after %d lines, the oldest lacks its start", i+1)
		}
	}
}

func TestALogOfFormatVersion1GoesOn(t *testing.T) {
	c := newContainer(t, Log{MaxBytes: 1 << 20, MaxFiles: 3})
	must(t, os.Remove(c.Spool(Stderr)))
	c.print(Stdout, "first\nsecond\nthird\n")
	must(t, errors.Join(
		os.WriteFile(c.Path+".7", []byte("2026-01-02T15:04:05.000000000Z stdout F first\n"), 0o600),
		os.WriteFile(c.Path, []byte("2026-01-02T15:04:06.000000000Z stdout P sec\n"), 0o600),
		os.WriteFile(c.markPath(), binary.LittleEndian.AppendUint64(nil, uint64(len("first\nsec"))), 0o600),
		Finish(c.folder()),
	))
	if got := c.stored()[Stdout]; !bytes.Equal(got, c.written[Stdout]) {
		t.Errorf("got %q", got)
	}
}

func TestAKeeperMovesAPromptByItselfAndKeepsOthersOut(t *testing.T) {
	c := newContainer(t, Log{MaxBytes: 1 << 20, MaxFiles: 2})
	keeper, err := NewKeeper(slog.Default())
	must(t, err)
	kept, err := keeper.Keep(c.folder(), nil)
	must(t, err)
	grown := kept.Grown()
	c.print(Stderr, "Password: ")
	<-grown
	if got := string(c.stored()[Stderr]); got != "Password: " {
		t.Errorf("got %q", got)
	}
	if err := Finish(c.folder()); !errors.Is(err, ErrBusy) {
		t.Errorf("a second pump gives %v", err)
	}
	keeper.Close()
	must(t, Finish(c.folder()))
}
