package nodeproxy

import (
	"net/http"
	"reflect"
	"testing"
)

func TestNoCredentialOfTheCallerIsForwarded(t *testing.T) {
	header := http.Header{
		"Authorization":           {"Bearer token"},
		"Proxy-Authorization":     {"Basic login"},
		"Impersonate-User":        {"someone"},
		"Impersonate-Extra-Scope": {"view"},
		"Sec-Websocket-Protocol":  {"chat, base64url.bearer.authorization.k8s.io.dG9rZW4", "other"},
		"Accept":                  {"text/html"},
	}
	RemoveCredentials(header)
	if want := (http.Header{"Sec-Websocket-Protocol": {"chat,other"}, "Accept": {"text/html"}}); !reflect.DeepEqual(header, want) {
		t.Errorf("got %v, want %v", header, want)
	}
}
