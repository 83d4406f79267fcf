package logs

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// mark is a stored format: a place in the spools, and the place in the log that belongs to it. The records
// behind that tell how much more has been moved, so a helper that is killed at any point neither loses nor repeats output.
// At format version 1 the file ended after the first number. The rest then reads as zeros, which match no file.
type mark struct {
	Position [2]int64
	Cutting  [2]int64
	Sequence int64
	Size     int64
	MidLine  [2]bool
}

func (p *pump) storeMark() error {
	m := mark{Sequence: int64(p.log.sequence), Size: p.log.size}
	for _, s := range p.spools {
		m.Position[s.stream] = s.position
		m.Cutting[s.stream] = s.cutting
		m.MidLine[s.stream] = s.midLine
	}
	if err := binary.Write(io.NewOffsetWriter(p.markFile, 0), binary.LittleEndian, m); err != nil {
		return fmt.Errorf("storing the position in the spools: %w", err)
	}
	return nil
}

// resume goes on where the last pump of the log has stopped.
func (p *pump) resume() error {
	var m mark
	stored := make([]byte, binary.Size(m))
	if _, err := p.markFile.ReadAt(stored, 0); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading the position in the spools: %w", err)
	}
	if _, err := binary.Decode(stored, binary.LittleEndian, &m); err != nil {
		return fmt.Errorf("decoding the position in the spools: %w", err)
	}
	if m.Sequence == int64(p.log.sequence) && m.Size >= 0 && m.Size < p.log.size {
		if err := p.replay(&m); err != nil {
			return err
		}
	}
	for _, s := range p.spools {
		position, firstData := m.Position[s.stream], s.firstData()
		if firstData == 0 {
			position -= m.Cutting[s.stream]
		}
		// After a power cut, the mark may be older than the hole.
		s.seek(max(position, firstData))
		s.freed = firstData
		s.midLine = m.MidLine[s.stream]
	}
	return nil
}

// replay moves the mark past the records that follow it, and removes one whose write was cut off.
func (p *pump) replay(m *mark) error {
	file, err := p.folder.open(p.folder.Path, os.O_RDWR)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewReader(io.NewSectionReader(file, m.Size, p.log.size-m.Size))
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("reading the log: %w", err)
		}
		m.Size += int64(len(line))
		if record, ok := ParseRecord(line); ok {
			m.Position[record.Stream] += int64(len(record.Text))
			m.MidLine[record.Stream] = !record.Complete()
		}
	}
	p.log.size = m.Size
	if err := file.Truncate(m.Size); err != nil {
		return fmt.Errorf("removing a broken record: %w", err)
	}
	return nil
}
