package gc

import (
	"context"
	"errors"
	"time"

	"berth/internal/agent/host/pressure"
	"berth/internal/agent/image/pulled"
	"berth/runtime"
)

// ImagePolicy says when images are collected. Only those that Berth has pulled ever are.
type ImagePolicy struct {
	Pulled *pulled.Store
	// Collecting starts when the disk is HighPercent full, and goes on until it is down to LowPercent.
	HighPercent, LowPercent int
	// MinAge spares an image that was pulled or used this recently.
	MinAge time.Duration
}

// NeedsImageCollection holds if the images' disk is over the high threshold, or short by the node's eviction thresholds.
func (c *Collector) NeedsImageCollection(imageDir string, short func() bool) bool {
	return fullerThan(imageDir, c.Images.HighPercent) || short()
}

func fullerThan(dir string, percent int) bool {
	disk, _, err := pressure.MeasureDisk(dir)
	return err == nil && (disk.Capacity-disk.Available)*100 > disk.Capacity*int64(percent)
}

// CollectImages removes images that Berth pulled and nothing wants, least recently used first,
// until the disk is down to the low threshold and no longer short.
func (c *Collector) CollectImages(ctx context.Context, imageDir string, short func() bool, wanted func(reference string) bool) {
	for _, image := range c.Images.Pulled.LeastRecentlyUsed() {
		if time.Since(image.LastUsed) < c.Images.MinAge || (!fullerThan(imageDir, c.Images.LowPercent) && !short()) {
			return
		}
		// A name that a pod wants may have moved on from this image.
		if wanted(image.Reference) {
			if current, err := c.Runtime.Image(ctx, image.Reference); err != nil || current.ID == image.ID {
				continue
			}
		}
		err := c.Runtime.RemoveImage(ctx, image.Reference, image.ID)
		if err == nil {
			c.Log.Info("removed an unused image", "image", image.Reference)
			err = c.Images.Pulled.Forget(func(e pulled.Entry) bool { return e.Reference == image.Reference && e.ID == image.ID })
		}
		if err != nil && !errors.Is(err, runtime.ErrInUse) {
			c.Log.Warn("cannot collect an image", "image", image.Reference, "error", err)
		}
	}
}
