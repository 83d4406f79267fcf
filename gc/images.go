package gc

import (
	"context"
	"errors"
	"time"

	"berth/internal/imageledger"
	"berth/internal/pressure"
	"berth/runtime"
)

// ImagePolicy says when images are collected. Only those in the ledger ever are.
type ImagePolicy struct {
	Ledger *imageledger.Ledger
	// Collecting starts when the disk is HighPercent full, and goes on until it is down to LowPercent.
	HighPercent, LowPercent int
	// MinAge spares an image that was pulled or used this recently.
	MinAge time.Duration
}

// CollectImages removes images that Berth pulled and nothing wants, least recently used first.
// When it is urgent it removes all of them, however full the disk is.
func (c *Collector) CollectImages(ctx context.Context, imageDir string, urgent bool, wanted func(reference string) bool) (freed bool) {
	fullerThan := func(percent int) bool {
		disk, _, err := pressure.MeasureDisk(imageDir)
		return urgent || err == nil && (disk.Capacity-disk.Available)*100 > disk.Capacity*int64(percent)
	}
	if !fullerThan(c.Images.HighPercent) {
		return false
	}
	for _, image := range c.Images.Ledger.LeastRecentlyUsed() {
		if !fullerThan(c.Images.LowPercent) || time.Since(image.LastUsed) < c.Images.MinAge {
			break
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
			freed, err = true, c.Images.Ledger.Forget(func(e imageledger.Entry) bool { return e.Reference == image.Reference && e.ID == image.ID })
		}
		if err != nil && !errors.Is(err, runtime.ErrInUse) {
			c.Log.Warn("cannot collect an image", "image", image.Reference, "error", err)
		}
	}
	return freed
}
