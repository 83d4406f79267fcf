package localstore

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"berth/internal/agent/volume/gnutar"
)

// recordKey holds the Record in an archive's first header. Every tar passes over a comment.
const recordKey = "comment"

// Export writes an entry that is not in use as a tar archive. No pod gets the volume meanwhile.
func (s Store) Export(ctx context.Context, entry Entry, to io.Writer) error {
	var unlock func()
	err := s.locked(func() (err error) {
		if err := s.checkNoPodUses(entry); err != nil {
			return err
		}
		unlock, err = lockDir(entry.dir, unix.LOCK_SH)
		return err
	})
	if err != nil {
		return err
	}
	defer unlock()
	archive := &heldBack{to: to}
	if err := writeRecord(archive, entry.Record); err != nil {
		return err
	}
	err = gnutar.Run(ctx, nil, archive, "--create", "--format=posix", "--sparse", "--one-file-system", "--directory="+entry.Data(), ".")
	if err != nil {
		return err
	}
	return archive.flush(len(archive.held))
}

func writeRecord(to io.Writer, record Record) error {
	record.State = ""
	encoded, err := json.Marshal(record)
	if err != nil {
		return fmt.Errorf("encoding the volume's record: %w", err)
	}
	archive := tar.NewWriter(to)
	err = archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{recordKey: string(encoded)}})
	if err == nil {
		err = archive.Flush()
	}
	if err != nil {
		return fmt.Errorf("writing the volume's record: %w", err)
	}
	return nil
}

// heldBack withholds an archive's end. tar writes one even after a file that it could not read, and
// an import at the other end of a pipe would take that archive for whole.
type heldBack struct {
	to   io.Writer
	held []byte
}

// heldBytes is more than the end marker with its padding.
const heldBytes = 16 << 10

func (h *heldBack) Write(data []byte) (int, error) {
	h.held = append(h.held, data...)
	return len(data), h.flush(max(len(h.held)-heldBytes, 0))
}

func (h *heldBack) flush(count int) error {
	if _, err := h.to.Write(h.held[:count]); err != nil {
		return fmt.Errorf("writing the archive: %w", err)
	}
	h.held = h.held[:copy(h.held, h.held[count:])]
	return nil
}
