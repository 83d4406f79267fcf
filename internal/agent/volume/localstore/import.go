package localstore

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume/gnutar"
)

const (
	// maxRecordBytes is how far into an archive its record is looked for.
	maxRecordBytes = 256 << 10
	tarBlock       = 512
)

// Import unpacks a tar archive, and then does with it what Restore does. One that fails changes nothing.
func (s Store) Import(ctx context.Context, from io.Reader, claim types.NamespacedName) (imported Entry, err error) {
	var draft Entry
	var unlock func()
	err = s.locked(func() (err error) {
		// This spares a long copy that would be refused at its end.
		if _, _, err := s.idleVolumeOf(claim, ""); err != nil {
			return err
		}
		draft, unlock, err = s.newDraft()
		if err != nil {
			return err
		}
		// The files inherit the project. They get no limit yet, as data that is over it must still arrive.
		return s.limit(draft)
	})
	if unlock != nil {
		defer func() {
			unlock()
			err = errors.Join(err, s.Sweep())
		}()
	}
	if err != nil {
		return Entry{}, err
	}
	draft.Record, err = unpack(ctx, from, draft.Data())
	if err != nil {
		return Entry{}, fmt.Errorf("nothing has changed: %w", err)
	}
	err = s.locked(func() (err error) {
		imported, err = s.give(draft, claim)
		// A pod may take the volume as soon as the store is free.
		unlock()
		return err
	})
	return imported, err
}

func unpack(ctx context.Context, from io.Reader, dir string) (Record, error) {
	buffered := bufio.NewReaderSize(from, maxRecordBytes)
	start, err := buffered.Peek(maxRecordBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return Record{}, fmt.Errorf("reading the archive: %w", err)
	}
	record, err := readRecord(start)
	if err != nil {
		return Record{}, err
	}
	var end archiveEnd
	archive := io.TeeReader(buffered, &end)
	err = gnutar.Run(ctx, archive, nil, "--extract", "--same-owner", "--same-permissions", "--ignore-zeros", "--directory="+dir)
	if err != nil {
		return Record{}, err
	}
	if !end.whole() {
		return Record{}, errors.New("the archive is cut short; export it again")
	}
	return record, flushFileSystem(dir)
}

// readRecord gives an empty one for an archive that Berth did not write.
func readRecord(start []byte) (Record, error) {
	header, err := tar.NewReader(bytes.NewReader(start)).Next()
	if errors.Is(err, io.EOF) {
		return Record{}, errors.New("the archive is empty; if it comes through a pipe, see why its export has failed")
	}
	if err != nil {
		return Record{}, fmt.Errorf("this is no tar archive (%w); unpack any compression but gzip in a pipe", err)
	}
	var record Record
	if json.Unmarshal([]byte(header.PAXRecords[recordKey]), &record) != nil || record.Size < 0 {
		return Record{}, nil
	}
	return record, nil
}

// archiveEnd looks for the two empty blocks that end an archive. Without them tar stops at a file's end, and reports success.
type archiveEnd struct{ length, zeros int }

func (a *archiveEnd) Write(data []byte) (int, error) {
	a.length += len(data)
	if rest := len(bytes.TrimRight(data, "\x00")); rest > 0 {
		a.zeros = len(data) - rest
	} else {
		a.zeros += len(data)
	}
	return len(data), nil
}

func (a *archiveEnd) whole() bool { return a.length%tarBlock == 0 && a.zeros >= 2*tarBlock }

// flushFileSystem comes before a success is reported, after which the original may be deleted.
func flushFileSystem(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("opening the volume: %w", err)
	}
	defer func() { _ = dir.Close() }()
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return fmt.Errorf("writing the volume to the disk: %w", err)
	}
	return nil
}
