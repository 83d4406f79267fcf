package nodeproxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestWhatAnAgentsAnswerToATunnelMeans(t *testing.T) {
	long := strings.Repeat("x", 2*maxAnswerBytes)
	for name, test := range map[string]struct{ answer, want string }{
		"the pod speaks first":       {"101 Switching Protocols\r\nUpgrade: berth-tcp\r\n\r\nhello" + long + "end", "hello" + long + "end"},
		"an agent without the route": {"404 Not Found\r\n\r\n404 page not found", "going through node a: " + errNoTunnels.Error()},
		"one that takes only GET":    {"405 Method Not Allowed\r\n\r\n", "going through node a: " + errNoTunnels.Error()},
		"a missing pod":              {"404 Not Found\r\nUpgrade: berth-tcp\r\n\r\nno pod\n", "going through node a: the agent answers 404 Not Found: no pod"},
		"a refused caller":           {"403 Forbidden\r\n\r\nnot you", "going through node a: the agent answers 403 Forbidden: not you"},
	} {
		t.Run(name, func(t *testing.T) {
			agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				conn, _, err := http.NewResponseController(w).Hijack()
				if err != nil {
					t.Error(err)
					return
				}
				_, _ = io.WriteString(conn, "HTTP/1.1 "+test.answer)
				_ = conn.Close()
			}))
			defer agent.Close()
			through := tunnel{node: "a", agent: target{&url.URL{Scheme: "http", Host: agent.Listener.Addr().String()}, &http.Transport{}}}
			var got []byte
			conn, err := through.DialContext(t.Context(), "", "")
			if err == nil {
				got, err = io.ReadAll(conn)
				_ = conn.Close()
			}
			if err != nil {
				got = []byte(err.Error())
			}
			if string(got) != test.want {
				t.Errorf("got %.200q, want %.200q", got, test.want)
			}
		})
	}
}
