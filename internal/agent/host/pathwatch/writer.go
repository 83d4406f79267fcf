package pathwatch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// HasWriter asks for a read lease, which Linux refuses while any process has the file open for writing.
func HasWriter(file *os.File) bool {
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &filesystem); err != nil {
		return false
	}
	switch uint32(filesystem.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		// These also refuse a lease when the server has not delegated the file.
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// Closing the file would release it too, so a failure here does no harm.
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}
