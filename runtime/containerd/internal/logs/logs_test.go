package logs

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"berth/runtime"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output arrives in random pieces, with lines from empty to longer than a record, while the keeper comes and goes.
func TestOutputComesBackWholeAndWithinTheCap(t *testing.T) {
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 0))
		log := Log{Path: filepath.Join(t.TempDir(), "log"), MaxBytes: 256 << 10, MaxFiles: []int{3, 100}[seed%2], Terminal: seed%3 == 0}
		must(t, log.CreateSpool())
		shim, err := os.OpenFile(log.Spool(), os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		keeper, err := NewKeeper(slog.Default())
		must(t, err)
		var written strings.Builder
		for written.Len() < 3*trimUnit {
			piece := strings.Repeat(string(rune('a'+random.IntN(26)))+" ", random.IntN(1<<random.IntN(16))) + strings.Repeat("\n", random.IntN(3))
			written.WriteString(piece)
			_, err := shim.WriteString(piece)
			must(t, err)
			switch random.IntN(100) {
			case 0:
				must(t, keeper.Close())
				keeper, err = NewKeeper(slog.Default())
				must(t, err)
			case 1, 2, 3, 4, 5:
				keeper.Keep(log)
			}
		}
		keeper.Finish(log)
		var read strings.Builder
		must(t, errors.Join(keeper.Read(t.Context(), log, runtime.LogRequest{Follow: true}, &read), keeper.Close(), shim.Close()))

		files, err := os.ReadDir(filepath.Dir(log.Path))
		must(t, err)
		for _, file := range files {
			if info, err := file.Info(); err != nil || info.Size() > log.MaxBytes || len(files) > log.MaxFiles {
				t.Errorf("seed %d: %d files, of which %s is too large or unreadable: %v", seed, len(files), file.Name(), err)
			}
		}
		if !strings.HasSuffix(written.String(), read.String()) || read.Len() < 400<<10 || log.MaxFiles == 100 && read.Len() != written.Len() {
			t.Errorf("seed %d: wrote %d bytes, and the %d that came back are not their end", seed, written.Len(), read.Len())
		}
	}
}
