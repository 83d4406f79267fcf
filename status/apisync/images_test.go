package apisync

import (
	"fmt"
	"slices"
	"testing"

	"berth/runtime"
)

func TestTheLargestImagesAreReportedInOneOrder(t *testing.T) {
	var stored []runtime.StoredImage
	for i := range 60 {
		stored = append(stored, runtime.StoredImage{Bytes: int64(i / 2), Names: []string{"z", "z", "y", "x", "w", "v", fmt.Sprint("image", i)}})
	}
	images := largestImages(stored)
	if want := []string{"image58", "v", "w", "x", "y"}; len(images) != 50 || !slices.Equal(images[0].Names, want) || images[49].SizeBytes != 5 {
		t.Errorf("got %d images, from %v to %v", len(images), images[0], images[len(images)-1])
	}
	slices.Reverse(stored)
	if !slices.EqualFunc(largestImages(stored), images, sameImage) {
		t.Error("the runtime's order changes the list, and so would cause a write")
	}
}
