package journal

import (
	"errors"
	"log/slog"
	"maps"
	"testing"

	"github.com/coreos/go-systemd/v22/journal"
)

func TestARecordBecomesAMessageAndFields(t *testing.T) {
	sent := 0
	log := slog.New(handler{program: "test", send: func(message string, priority journal.Priority, fields map[string]string) error {
		sent++
		if want := `failed pod=default/web step.exit-code=3 step.message="a\nPRIORITY=0"`; message != want || priority != journal.PriWarning {
			t.Errorf("got %q at priority %d, want %q as a warning", message, priority, want)
		}
		want := map[string]string{"SYSLOG_IDENTIFIER": "test", "BERTH_POD": "default/web", "BERTH_STEP_EXIT_CODE": "3", "BERTH_STEP_MESSAGE": "a\nPRIORITY=0"}
		if !maps.Equal(fields, want) {
			t.Errorf("got %q, want %q", fields, want)
		}
		return nil
	}}).With("pod", "default/web").WithGroup("step")
	log.Debug("below the level")
	log.Warn("failed", "exit-code", 3, "message", errors.New("a\nPRIORITY=0"))
	if sent != 1 {
		t.Errorf("sent %d entries, want 1", sent)
	}
}
