package podspec

import (
	"math"
	"testing"
	"time"
)

func TestSecondsDoesNotOverflow(t *testing.T) {
	if got := Seconds(math.MaxInt64); got < 365*24*time.Hour {
		t.Errorf("the longest period is %v", got)
	}
}
