package backup

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"berth/controlplane/internal/storage/datadir"
)

type move struct{ from, to string }

// swap puts the drafts in place, and returns where the old store and keys went. The old store goes first and the new
// one comes last, so a crash leaves no server to start on a store with the wrong keys.
func swap(to Target, newKeys bool) (oldStore, oldKeys string, err error) {
	dir := to.Dir
	suffix := ".replaced-" + time.Now().UTC().Format("20060102T150405.000")
	var moves []move
	setAside := func(path string) string {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		moves = append(moves, move{path, path + suffix})
		return path + suffix
	}
	oldStore = setAside(dir.Etcd())
	if newKeys {
		oldKeys = setAside(dir.Keys())
		moves = append(moves, move{dir.Drafts().Keys(), dir.Keys()})
	}
	if to.Store == datadir.Embedded {
		moves = append(moves, move{dir.Drafts().Etcd(), dir.Etcd()})
	}
	return oldStore, oldKeys, moveAll(moves)
}

// moveAll takes back what it has done if a move fails.
func moveAll(moves []move) error {
	for i, next := range moves {
		err := renameDurably(next.from, next.to)
		if err == nil {
			continue
		}
		for _, made := range slices.Backward(moves[:i]) {
			err = errors.Join(err, os.Rename(made.to, made.from))
		}
		return err
	}
	return nil
}
