// Package backup saves and restores all that a cluster's control plane cannot make again.
//
// A backup is a snapshot of etcd: a database, and the SHA-256 of all before it. Berth's attachment lies between the two,
// beyond the database's last page, where etcd's tools do not look.
package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"

	"berth/controlplane/internal/bootstrap/pki"
)

const (
	attachmentVersion = 2
	// blockSize is what etcd's tools expect the length before the checksum to be a multiple of.
	blockSize = 512
	// A database's first page has this number at this offset.
	databaseMagic = 0xED0CDAED
	magicOffset   = 16
)

// attachment is a stored format.
type attachment struct {
	Version int `json:"version"`
	// CAHash tells the cluster's keys from others where the backup leaves them out.
	CAHash string    `json:"caHash"`
	Keys   pki.Files `json:"keys,omitempty"`
	// Settings are in the syntax of the configuration file.
	Settings string `json:"settings,omitempty"`
}

// File is a backup that has been found whole.
type File struct {
	file *os.File
	size int64
	contents
	// attachment is zero in a plain snapshot.
	attachment attachment
}

// Open checks a backup, or a plain snapshot of a cluster's etcd.
func Open(path string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("opening the backup: %w", err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is no snapshot, as it is no regular file; name one that snapshot save has written", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the backup: %w", err)
	}
	f := &File{file: file, size: info.Size()}
	if err := f.read(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() } //nolint:wrapcheck // The error names the file.

// HasKeys is false for a plain snapshot, and for one that was saved without them.
func (f *File) HasKeys() bool { return f.attachment.Keys != nil }

// Settings are those that were saved with it, or "".
func (f *File) Settings() string { return f.attachment.Settings }

func (f *File) read() (err error) {
	path := f.file.Name()
	var magic [4]byte
	if _, err := f.file.ReadAt(magic[:], magicOffset); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading the backup: %w", err)
	}
	if binary.NativeEndian.Uint32(magic[:]) != databaseMagic {
		return fmt.Errorf("%s is no snapshot of etcd; name a file that snapshot save has written, and unpack it if it is compressed", path)
	}
	// This comes first, as the database's library crashes on a damaged file.
	if _, err := checksum(f.file, f.size); err != nil {
		return fmt.Errorf("%s cannot be restored: %w; copy it again, or take another backup", path, err)
	}
	f.contents, err = inspect(f.file, f.size-sha256.Size)
	if err != nil {
		return fmt.Errorf("%s cannot be restored: %w", path, err)
	}
	if rest := f.size - sha256.Size - f.databaseSize; rest > 0 {
		if err := json.NewDecoder(io.NewSectionReader(f.file, f.databaseSize, rest)).Decode(&f.attachment); err != nil {
			return fmt.Errorf("%s cannot be restored: what follows its database is not Berth's", path)
		}
	}
	if f.attachment.Version > attachmentVersion {
		return fmt.Errorf("%s has format version %d, and this program reads version %d; run the release that saved it", path, f.attachment.Version, attachmentVersion)
	}
	return nil
}

var errChecksum = errors.New("it is cut short or damaged")

// checksum verifies a snapshot. It returns the hash of all but the stored checksum, to which more can be added.
func checksum(snapshot io.ReaderAt, size int64) (hash.Hash, error) {
	if size%blockSize != sha256.Size {
		return nil, errChecksum
	}
	sum := sha256.New()
	stored := make([]byte, sha256.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(snapshot, 0, size-sha256.Size)); err != nil {
		return nil, fmt.Errorf("computing the checksum: %w", err)
	}
	if _, err := snapshot.ReadAt(stored, size-sha256.Size); err != nil {
		return nil, fmt.Errorf("reading the checksum: %w", err)
	}
	if !bytes.Equal(stored, sum.Sum(nil)) {
		return nil, errChecksum
	}
	return sum, nil
}

// attach turns a plain snapshot into a backup.
func attach(snapshot *os.File, size int64, extra attachment) error {
	sum, err := checksum(snapshot, size)
	if errors.Is(err, errChecksum) {
		return errors.New("the snapshot arrived incomplete; see the server's log, and try again")
	} else if err != nil {
		return err
	}
	encoded, err := json.Marshal(extra)
	if err != nil {
		return fmt.Errorf("encoding the keys and settings: %w", err)
	}
	encoded = append(encoded, bytes.Repeat([]byte{'\n'}, blockSize-len(encoded)%blockSize)...)
	sum.Write(encoded)
	_, err = snapshot.WriteAt(sum.Sum(encoded), size-sha256.Size)
	if err != nil {
		return fmt.Errorf("adding the keys and settings: %w", err)
	}
	return nil
}
