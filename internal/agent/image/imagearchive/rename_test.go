package imagearchive

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/fstest"
)

func TestRenameLeavesOneNameInAnArchiveThatIsAlsoAnOCILayout(t *testing.T) {
	var saved, renamed bytes.Buffer
	err := tar.NewWriter(&saved).AddFS(fstest.MapFS{
		"index.json":    {Data: []byte(`{"manifests": []}`)},
		"layer":         {Data: []byte("files")},
		"manifest.json": {Data: []byte(`[{"Config": "config", "RepoTags": ["old:1"], "Layers": ["layer"]}]`)},
		"oci-layout":    {Data: []byte(`{}`)},
	})
	if err == nil {
		err = Rename(&renamed, &saved, "new:1")
	}
	if err != nil {
		t.Fatal(err)
	}
	var files []string
	reader := tar.NewReader(&renamed)
	for header, err := reader.Next(); err == nil; header, err = reader.Next() {
		content, _ := io.ReadAll(reader)
		files = append(files, header.Name+"="+string(content))
	}
	const want = `layer=files manifest.json=[{"Config":"config","RepoTags":["new:1"],"Layers":["layer"]}]`
	if got := strings.Join(files, " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
