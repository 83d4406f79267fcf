package ingressspec_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"berth/internal/api/ingressspec"
	"berth/internal/helper/routing"
)

const nginx = "nginx.ingress.kubernetes.io/"

func specOf(t *testing.T, annotations, pathType, path string) ingressspec.Spec {
	t.Helper()
	var ingress networkingv1.Ingress
	text := fmt.Sprintf("{metadata: {name: web, namespace: shop, annotations: {%s}}, spec: {rules: [{host: a.test, http: {paths: "+
		"[{path: %q, pathType: %s, backend: {service: {name: web, port: {number: 80}}}}]}}]}}", annotations, path, pathType)
	if err := yaml.UnmarshalStrict([]byte(text), &ingress); err != nil {
		t.Fatal(err)
	}
	return ingressspec.Of(&ingress)
}

func TestAnAnnotationThatMayProtectASiteIsNeverIgnored(t *testing.T) {
	for _, annotations := range []string{
		nginx + "auth-url: https://login.test",
		nginx + "auth-tls-secret: ca",
		nginx + "configuration-snippet: deny all;",
		nginx + "limit-rps: '5'",
		nginx + "enable-modsecurity: 'true'",
		nginx + "whitelist-source-rnage: 192.0.2.0/24",
		nginx + "whitelist-source-range: 192.0.2.0/33",
		nginx + "whitelist-source-range: ''",
		nginx + "whitelist-source-range: 192.0.2.1, " + nginx + "allowlist-source-range: 192.0.2.2",
		nginx + "auth-type: basic",
		nginx + "auth-secret: users",
		nginx + "auth-type: digest, " + nginx + "auth-secret: users",
		nginx + "auth-type: basic, " + nginx + "auth-secret: other/users",
		nginx + "force-ssl-redirect: 'yes'",
		"traefik.ingress.kubernetes.io/router.middlewares: login",
		"traefik.ingress.kubernetes.io/router.entrypoints: internal",
		"haproxy.org/allow-list: 192.0.2.0/24",
		"konghq.com/plugins: key-auth",
		"alb.ingress.kubernetes.io/scheme: internal",
		"example.com/oauth2-proxy: 'on'",
	} {
		if spec := specOf(t, annotations, "Prefix", "/"); len(spec.Refusals) == 0 {
			t.Errorf("%s is not refused", annotations)
		}
	}
}

func TestOtherAnnotationsHaveTheirEffectOrAWarning(t *testing.T) {
	for annotations, holds := range map[string]func(ingressspec.Spec) bool{
		"meta.helm.sh/release-name: auth, example.com/author: me": func(s ingressspec.Spec) bool { return len(s.Warnings) == 0 },
		nginx + "proxy-read-timeout: '600'":                       func(s ingressspec.Spec) bool { return len(s.Warnings) == 1 },
		nginx + "Whitelist-Source-Range: ' 192.0.2.0/24,\n 198.51.100.7 '": func(s ingressspec.Spec) bool {
			return fmt.Sprint(s.Allow) == "[192.0.2.0/24 198.51.100.7/32]"
		},
		"ingress.kubernetes.io/denylist-source-range: 192.0.2.7":         func(s ingressspec.Spec) bool { return len(s.Deny) == 1 },
		nginx + "auth-type: Basic, " + nginx + "auth-secret: shop/users": func(s ingressspec.Spec) bool { return s.AuthSecret == "users" && s.BasicAuth != nil },
		nginx + "proxy-body-size: 8M":                                    func(s ingressspec.Spec) bool { return s.MaxBodyBytes == 8<<20 },
		nginx + "backend-protocol: grpc":                                 func(s ingressspec.Spec) bool { return s.Protocol == routing.H2C },
		nginx + "ssl-redirect: 'False'":                                  func(s ingressspec.Spec) bool { return s.Redirect == routing.RedirectNever },
		nginx + "ssl-redirect: 'false', kubernetes.io/ingress.allow-http: 'false'": func(s ingressspec.Spec) bool {
			return s.Redirect == routing.RedirectAlways
		},
		"traefik.ingress.kubernetes.io/router.entrypoints: websecure": func(s ingressspec.Spec) bool { return s.Redirect == routing.RedirectAlways },
		"kubernetes.io/tls-acme: 'true'":                              func(s ingressspec.Spec) bool { return s.ACME && s.TLS[0].Secret == "web-tls" },
		"kubernetes.io/tls-acme: 'false'":                             func(s ingressspec.Spec) bool { return !s.ACME && s.TLS == nil },
	} {
		if spec := specOf(t, annotations, "Prefix", "/"); len(spec.Refusals) > 0 || !holds(spec) {
			t.Errorf("%s gives %+v", annotations, spec)
		}
	}
}

func TestEachPathTypeHasItsMatch(t *testing.T) {
	for _, c := range []struct {
		annotations, pathType, path, want string
	}{
		{"", "Exact", "/a", "Exact /a 0"},
		{"", "Prefix", "/a", "Prefix /a 0"},
		{"", "ImplementationSpecific", "/a/*", "Prefix /a 0"},
		{"", "ImplementationSpecific", "/a(/|$)", "Regexp /a(/|$) 1"},
		{nginx + "use-regex: 'true'", "ImplementationSpecific", "/a(/|$)", "Regexp /a(/|$) 0"},
		{nginx + "rewrite-target: /$2", "ImplementationSpecific", "/a(?!b)", "Regexp /a(?!b) 1"},
	} {
		spec := specOf(t, c.annotations, c.pathType, c.path)
		if got := fmt.Sprint(spec.Routes[0].Match, " ", spec.Routes[0].Path, " ", len(spec.Refusals)); got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestUsersAreReadAsPeopleSaveThemAndNoErrorQuotesThem(t *testing.T) {
	const hash = "$apr1$saltsalt$0123456789012345678901"
	users, err := ingressspec.UsersIn(map[string][]byte{"auth": []byte("\uFEFF# ours\r\nann:" + hash + "\r\n\r\nbob:" + hash + ":comment")})
	if err != nil || len(users) != 2 || users["ann"] != hash || users["bob"] != hash {
		t.Errorf("got %v, %v", users, err)
	}
	for _, text := range []string{"", "ann:swordfish", "swordfish", "ann:$2y$20$" + strings.Repeat("swordfish", 6)[:53]} {
		if _, err := ingressspec.UsersIn(map[string][]byte{"auth": []byte(text)}); err == nil || strings.Contains(err.Error(), "swordfish") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestAnIngressPastTheLimitsIsRefused(t *testing.T) {
	path := networkingv1.HTTPIngressPath{Path: "/", PathType: new(networkingv1.PathTypePrefix)}
	for count, refused := range map[int]bool{500: false, 501: true, 100_000: true} {
		paths := &networkingv1.HTTPIngressRuleValue{Paths: slices.Repeat([]networkingv1.HTTPIngressPath{path}, count)}
		spec := ingressspec.Of(&networkingv1.Ingress{Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: paths}}}}})
		if len(spec.Refusals) > 0 != refused || len(spec.Routes) != 500 {
			t.Errorf("%d paths give %d routes, and %v", count, len(spec.Routes), spec.Refusals)
		}
	}
}
