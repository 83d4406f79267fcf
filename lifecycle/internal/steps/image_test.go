package steps

import (
	"fmt"
	"io"
	"testing"

	"berth/lifecycle/internal/images"
)

func TestAFailedPullHasTheKubeletsReason(t *testing.T) {
	for _, test := range []struct {
		err      error
		failures int
		want     string
	}{
		{fmt.Errorf("finding the image: %w", images.ErrNeverPull), 1, "ErrImageNeverPull"},
		{images.ErrNeverPull, 2, "ErrImageNeverPull"},
		{images.ErrNeverVerify, 1, "ErrImageNeverPull"},
		{io.ErrUnexpectedEOF, 1, "ErrImagePull"},
		{io.ErrUnexpectedEOF, 2, "ImagePullBackOff"},
	} {
		if got := pullFailureReason(test.err, test.failures); got != test.want {
			t.Errorf("%v, failure %d: got %s, want %s", test.err, test.failures, got, test.want)
		}
	}
}
