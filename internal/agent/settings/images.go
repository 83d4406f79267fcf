package settings

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/spf13/pflag"

	"berth/gc"
	"berth/internal/cli"
	"berth/lifecycle"
)

type imageSettings struct {
	Pulls       lifecycle.ImageOptions
	ImagePolicy gc.ImagePolicy
	ArchiveDir  string
	mirrorFlags []string
}

func (s *imageSettings) register(flags *pflag.FlagSet) {
	flags.IntVar(&s.Pulls.MaxParallel, "max-parallel-image-pulls", 3, "how many images are pulled at once")
	flags.StringArrayVar(&s.mirrorFlags, "registry-mirror", nil, "`REGISTRY=HOST[/PATH]` to try before that registry; can be repeated")
	flags.StringVar(&s.ArchiveDir, "image-archive-dir", "", "folder of image archives to import (default: images in the root folder)")
	flags.IntVar(&s.ImagePolicy.HighPercent, "image-gc-high-threshold", 85, "percent of disk use above which unused images are removed; 100 turns that off")
	flags.IntVar(&s.ImagePolicy.LowPercent, "image-gc-low-threshold", 80, "percent of disk use down to which they are removed")
	flags.DurationVar(&s.ImagePolicy.MinAge, "minimum-image-ttl-duration", 2*time.Minute, "how long after its last use an image is spared")
	cli.MarkFolders(flags, "image-archive-dir")
	cli.MarkPairs(flags, "registry-mirror", "=")
	cli.MarkAlias(flags, "image-gc-high-threshold", "imageGCHighThresholdPercent")
	cli.MarkAlias(flags, "image-gc-low-threshold", "imageGCLowThresholdPercent")
	cli.MarkAlias(flags, "minimum-image-ttl-duration", "imageMinimumGCAge")
}

func (s *imageSettings) complete(root string) (err error) {
	if s.Pulls.MaxParallel < 1 {
		return errors.New("--max-parallel-image-pulls must be at least 1")
	}
	if low, high := s.ImagePolicy.LowPercent, s.ImagePolicy.HighPercent; low < 0 || low > high || high > 100 {
		return errors.New("the image GC thresholds are percentages, and --image-gc-low-threshold must not be above --image-gc-high-threshold")
	}
	s.Pulls.Mirrors = map[string][]string{}
	for i, mirror := range s.mirrorFlags {
		registry, prefix, _ := strings.Cut(strings.ToLower(mirror), "=")
		prefix = strings.TrimSuffix(strings.TrimPrefix(prefix, "https://"), "/")
		if !isRegistry(registry) || !isRegistry(prefix) || strings.Contains(registry, "/") {
			return fmt.Errorf("--registry-mirror number %d is not valid; write it as docker.io=mirror.example.com[:PORT][/PATH]", i+1)
		}
		s.Pulls.Mirrors[registry] = append(s.Pulls.Mirrors[registry], prefix)
	}
	// A systemd unit has no HOME unless it names a user.
	home, _ := os.UserHomeDir()
	s.Pulls.DockerConfigs = []string{
		filepath.Join(root, "config.json"),
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(cmp.Or(home, "/root"), ".docker")), "config.json"),
	}
	s.ArchiveDir, err = filepath.Abs(cmp.Or(s.ArchiveDir, filepath.Join(root, "images")))
	if err != nil {
		return fmt.Errorf("resolving --image-archive-dir: %w", err)
	}
	return nil
}

// isRegistry holds for what an image name would take as its registry, and not as a Docker Hub account.
func isRegistry(prefix string) bool {
	_, err := reference.ParseNamed(prefix + "/some/image")
	return err == nil
}
