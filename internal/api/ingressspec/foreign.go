package ingressspec

import (
	"slices"
	"strings"
)

// isForController reports whether an annotation, in lower case, is of a known Ingress controller.
func isForController(key string) bool {
	domain, name, hasDomain := strings.Cut(key, "/")
	if !hasDomain || domain == "kubernetes.io" {
		return false
	}
	others := "nginx.org nginx.com haproxy.org haproxy.com konghq.com projectcontour.io k8s.apisix.apache.org networking.gke.io tailscale.com " +
		"k8s.ngrok.com higress.io bunkerweb.io appprotect.f5.com virtual-server.f5.com traefik.io getambassador.io gloo.solo.io"
	return strings.Contains(domain, "ingress") || slices.Contains(strings.Fields(others), domain) || domain == "zalando.org" && strings.HasPrefix(name, "skipper-")
}

// mayProtect reports whether an annotation that Berth does not honour might keep somebody out.
// Of a known controller, each does unless it is known not to. Of anything else, the name decides.
func mayProtect(key string) bool {
	name := key[strings.LastIndex(key, "/")+1:]
	if isForController(key) {
		return !isHarmless(name)
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '.' || r == '_' })
	telling := strings.Fields("auth authentication authorization oauth oauth2 oidc whitelist allowlist blacklist denylist blocklist middleware middlewares")
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(telling, word) }) || strings.Contains(name, "source-range")
}

// isHarmless lists what only tunes a proxy, or chooses among a Service's pods. A name that ends in a hyphen stands for all that start so.
func isHarmless(name string) bool {
	harmless := "proxy-read-timeout proxy-send-timeout proxy-connect-timeout proxy-buffer- proxy-buffers proxy-buffers-number proxy-buffering " +
		"proxy-busy-buffers-size proxy-request-buffering proxy-max-temp-file-size proxy-http-version proxy-next-upstream proxy-next-upstream- " +
		"client-body-buffer-size client-max-body-size connection-proxy-header keepalive timeout- response-timeout read-timeout write-timeout connect-timeout " +
		"affinity affinity- session-cookie- upstream-hash-by upstream-hash-by- load-balance lb-method service-upstream websocket-services websocket-routes " +
		"enable-cors cors- enable-access-log enable-rewrite-log enable-opentelemetry enable-opentracing http2-push-preload " +
		"app-root from-to-www-redirect preserve-trailing-slash use-port-in-redirects auth-secret-type router.priority " +
		"target-type healthcheck- success-codes backends"
	return slices.ContainsFunc(strings.Fields(harmless), func(known string) bool {
		return name == known || strings.HasSuffix(known, "-") && strings.HasPrefix(name, known)
	})
}
