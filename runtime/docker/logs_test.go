package docker

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestPeekAgreesWithDecode(t *testing.T) {
	for _, text := range []string{"\n", "plain\n", "a part", "ends in n", `ends in \n`, `ends in \\n`, "\\\n", `","stream":"stderr` + "\n", `\n","stream":"stdout`} {
		for want, name := range []string{"stdout", "stderr"} {
			quoted, err := json.Marshal(text)
			if err != nil {
				t.Fatal(err)
			}
			record := []byte(`{"log":` + string(quoted) + `,"stream":"` + name + `","time":"2026-01-02T03:04:05.6Z"}` + "\n")
			stream, complete, peeked := jsonFormat{}.Peek(record)
			decoded, stamp, ok := jsonFormat{}.Decode(record)
			if !peeked || !ok || int(stream) != want || complete != strings.HasSuffix(text, "\n") || string(decoded) != text || stamp.Second() != 5 {
				t.Errorf("%s: stream %d, complete %t, text %q", record, stream, complete, decoded)
			}
		}
	}
}
