package ingress

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/statefile/journal"
)

func TestWhatIsStoredComesBackAndAChangeIsASmallWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ingresses")
	open := func(node string) *stored { return &stored{file: journal.File{Path: path}, node: node} }
	var all []Served
	for i := range 100 {
		all = append(all, Served{
			Ingress: &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("web-", 100+i)}},
			Secrets: map[string]Secret{"tls": {Version: "1", Data: map[string][]byte{"tls.key": make([]byte, 1000)}}},
		})
	}
	file := open("a")
	save := func() (size int64) {
		t.Helper()
		if err := file.save(all); err != nil {
			t.Fatal(err)
		}
		if got, err := open("a").load(); err != nil || !reflect.DeepEqual(got, all) {
			t.Fatalf("%d of %d come back, with %v", len(got), len(all), err)
		}
		if info, err := os.Stat(path); err == nil {
			return info.Size()
		}
		return 0
	}
	whole := save()
	all = all[1:]
	all[0].Secrets = map[string]Secret{"tls": {Version: "2"}}
	if grown := save() - whole; grown <= 0 || grown > whole/100 {
		t.Errorf("a change has added %d bytes to %d", grown, whole)
	}
	if got, err := open("b").load(); len(got) > 0 || err != nil {
		t.Errorf("another node gets %d, with %v", len(got), err)
	}
	all = nil
	if size := save(); size != 0 {
		t.Errorf("%d bytes are left of the keys", size)
	}
}
