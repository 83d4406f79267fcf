package logs

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"time"
)

// chunkSize is how much output is moved between two looks at the spools.
const chunkSize = 64 << 10

// chunk is a piece of a spool that waits to be moved.
type chunk struct {
	spool *spool
	// size is its length in the spool, and cost that of its records.
	size, cost int64
	time       time.Time
}

// backlog has the chunks of both streams in the order in which they were found.
type backlog struct {
	chunks []chunk
	cost   int64
	// limit is the cost that fills all rotated files, and so pushes out whatever came before.
	limit int64
	// taken counts the chunks that have left.
	taken int
}

// end is what taken will be when all chunks of now have left.
func (b *backlog) end() int { return b.taken + len(b.chunks) }

func (b *backlog) add(c chunk) {
	b.chunks = append(b.chunks, c)
	b.cost += c.cost
	c.spool.listed += c.size
}

func (b *backlog) take() chunk {
	c := b.chunks[0]
	b.chunks = b.chunks[1:]
	b.cost -= c.cost
	b.taken++
	c.spool.due += c.size
	return c
}

func (b *backlog) forget(s *spool) {
	b.chunks = slices.DeleteFunc(b.chunks, func(c chunk) bool {
		if c.spool == s {
			b.cost -= c.cost
			b.taken++
		}
		return c.spool == s
	})
}

// list adds what the spools have gained, starting with the one that was written earlier.
func (b *backlog) list(spools []*spool, buffer []byte) error {
	infos := map[*spool]fs.FileInfo{}
	for _, s := range spools {
		info, err := s.file.Stat()
		if err != nil {
			return fmt.Errorf("measuring the spool: %w", err)
		}
		infos[s] = info
	}
	byAge := func(one, other *spool) int { return infos[one].ModTime().Compare(infos[other].ModTime()) }
	for _, s := range slices.SortedStableFunc(slices.Values(spools), byAge) {
		if err := b.listSpool(s, infos[s], buffer); err != nil {
			return err
		}
	}
	return nil
}

func (b *backlog) listSpool(s *spool, info fs.FileInfo, buffer []byte) error {
	if info.Size() < s.listed {
		// Somebody has emptied the file to free the disk.
		b.forget(s)
		s.seek(0)
		s.freed = 0
	}
	// The file's own time is right for output that came while no helper ran, but is a coarse clock.
	stamp := time.Now()
	if stamp.Sub(info.ModTime()) > time.Second {
		stamp = info.ModTime()
	}
	if excess := info.Size() - s.listed - b.limit; excess > 0 {
		// This will be dropped, so it is not read.
		b.add(chunk{spool: s, size: excess, cost: excess, time: stamp})
	}
	for s.listed < info.Size() {
		text, err := s.read(buffer[:chunkSize], s.listed, info.Size())
		if err != nil {
			return err
		}
		cost := len(text) + bytes.Count(text, []byte{'\n'})*recordOverhead
		b.add(chunk{spool: s, size: int64(len(text)), cost: int64(cost), time: stamp})
	}
	return nil
}

// dropExcess skips the chunks that those behind them would rotate away, and reports whether there were any.
// That bounds the spools however fast a container writes.
func (b *backlog) dropExcess(buffer []byte) bool {
	var cut []*spool
	for len(b.chunks) > 0 && b.cost-b.chunks[0].cost >= b.limit {
		if s := b.take().spool; !slices.Contains(cut, s) {
			cut = append(cut, s)
		}
	}
	for _, s := range cut {
		s.skip(buffer)
	}
	return len(cut) > 0
}
