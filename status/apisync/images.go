package apisync

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

// These keep the Node small. They are the kubelet's limits.
const (
	maxImages     = 50
	maxImageNames = 5
)

// SetImages takes all of the node's images. The scheduler prefers a node that has those of a pod.
func (p *Publisher) SetImages(stored []runtime.StoredImage) {
	images := largestImages(stored)
	if old := p.images.Swap(&images); old == nil || !slices.EqualFunc(*old, images, sameImage) {
		p.nodeChanged.Notify()
	}
}

func sameImage(a, b v1.ContainerImage) bool {
	return a.SizeBytes == b.SizeBytes && slices.Equal(a.Names, b.Names)
}

// largestImages gives the same list for the same images, in whatever order they come.
func largestImages(stored []runtime.StoredImage) (images []v1.ContainerImage) {
	for _, image := range stored {
		names := slices.Compact(slices.Sorted(slices.Values(image.Names)))
		images = append(images, v1.ContainerImage{Names: names[:min(len(names), maxImageNames)], SizeBytes: image.Bytes})
	}
	slices.SortFunc(images, func(a, b v1.ContainerImage) int {
		return cmp.Or(cmp.Compare(b.SizeBytes, a.SizeBytes), slices.Compare(a.Names, b.Names))
	})
	return images[:min(len(images), maxImages)]
}
