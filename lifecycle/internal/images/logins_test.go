package images

import (
	"reflect"
	"testing"

	"berth/internal/agent/image/credentials"
	"berth/internal/agent/image/grants"
)

func TestWhichLoginsAreTriedAndWhoseTheyAre(t *testing.T) {
	alice, bob := credentials.Login{Username: "alice"}, credentials.Login{Username: "bob"}
	first, second := grants.Secret{Name: "first"}, grants.Secret{Name: "second"}
	for name, test := range map[string]struct {
		ofPod  []grants.Credential
		ofNode []credentials.Login
		want   []candidate
	}{
		"none":                        {nil, nil, []candidate{{}}},
		"the pod's before the node's": {[]grants.Credential{{Secret: first, Login: alice}}, []credentials.Login{bob}, []candidate{{alice, []grants.Secret{first}}, {bob, nil}}},
		"the node's in a Secret":      {[]grants.Credential{{Secret: first, Login: bob}}, []credentials.Login{bob}, []candidate{{bob, nil}}},
		"one in two Secrets": {
			[]grants.Credential{{Secret: first, Login: alice}, {Secret: second, Login: alice}}, nil, []candidate{{alice, []grants.Secret{first, second}}},
		},
	} {
		if got := candidates(test.ofPod, test.ofNode); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
