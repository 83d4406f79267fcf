package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"berth/internal/cli"
)

// Volumes are the settings that the agent shares with its volumes command.
type Volumes struct {
	VolumesDir string
	TrashTTL   time.Duration
}

// AddFlags adds those of the volumes.
func (v *Volumes) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&v.VolumesDir, "volumes-dir", "/var/lib/berth-volumes", "folder for the data of local-path volumes, outside the root folder")
	flags.DurationVar(&v.TrashTTL, "volume-trash-ttl", 24*time.Hour, "how long the data of a deleted claim can be restored")
	cli.MarkFolders(flags, "volumes-dir")
}

// Complete checks them.
func (v *Volumes) Complete() (err error) {
	if v.VolumesDir == "" {
		return errors.New("--volumes-dir must name a folder")
	}
	v.VolumesDir, err = filepath.Abs(v.VolumesDir)
	if err != nil {
		return fmt.Errorf("resolving --volumes-dir: %w", err)
	}
	return nil
}

func (v *Volumes) completeBeside(root string) error {
	if err := v.Complete(); err != nil {
		return err
	}
	if strings.HasPrefix(v.VolumesDir+"/", root+"/") {
		return errors.New("--volumes-dir must lie outside --root-dir, which may be deleted at any time")
	}
	return nil
}
