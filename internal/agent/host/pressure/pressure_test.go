package pressure

import (
	"fmt"
	"testing"
)

func TestThresholds(t *testing.T) {
	thresholds, err := ParseThresholds("imagefs.available<15%, memory.available < 1Ki,nodefs.available<10%,nodefs.inodesFree<5%")
	if err != nil {
		t.Fatal(err)
	}
	// Some file systems count no inodes.
	levels := map[Signal]Level{Memory: {1023, 9999}, ImageBytes: {149, 1000}, NodeBytes: {100, 1000}, NodeInodes: {0, 0}}
	if got, want := fmt.Sprint(thresholds.Shortages(levels)), "[memory.available is below 1Ki imagefs.available is below 150]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, bad := range []string{"memory<1Gi", "memory.available>1Gi", "memory.available<", "memory.available<-1", "nodefs.available<101%", "nodefs.available<NaN%"} {
		if _, err := ParseThresholds(bad); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
