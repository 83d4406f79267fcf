package images

import (
	"testing"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/image/pulled"
)

func TestWhenDockersImageIsTaken(t *testing.T) {
	built, fromRegistry := pulled.DockerOrigin{ID: "a", Built: true}, pulled.DockerOrigin{ID: "a"}
	removed := pulled.DockerOrigin{ID: "a", Built: true, Superseded: true}
	for _, test := range []struct {
		image  string
		policy v1.PullPolicy
		origin pulled.DockerOrigin
		want   turn
	}{
		{"myapp:dev", v1.PullIfNotPresent, pulled.DockerOrigin{}, turnNever},
		{"myapp:dev", v1.PullIfNotPresent, built, turnFirst},
		{"example.com/myapp:dev", v1.PullNever, built, turnFirst},
		{"myapp:dev", v1.PullIfNotPresent, removed, turnBeforePull},
		{"nginx:1", v1.PullIfNotPresent, fromRegistry, turnBeforePull},
		{"myapp", v1.PullAlways, built, turnFirst},
		{"myapp", v1.PullAlways, removed, turnAfterFailedPull},
		{"me/myapp", v1.PullAlways, built, turnAfterFailedPull},
		{"example.com/library/myapp", v1.PullAlways, built, turnAfterFailedPull},
		{"nginx", v1.PullAlways, fromRegistry, turnNever},
	} {
		name, err := reference.ParseDockerRef(test.image)
		if err != nil {
			t.Fatal(err)
		}
		if got := dockerTurn(name, test.policy, test.origin); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}
