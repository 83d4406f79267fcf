package ingress

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"berth/internal/helper/names"
	"berth/internal/helper/routing"
	"berth/internal/helper/routing/routingtest"
)

func routeFor(all hosts, url string) string {
	name, path, _ := strings.Cut(url, "/")
	switch r, ambiguous := all.lookup(nameOf(name)).route("/" + path); {
	case ambiguous:
		return "ambiguous"
	case r == nil:
		return ""
	default:
		return r.Service
	}
}

func hostsOf(ingresses ...*routing.Ingress) hosts {
	all, v := hosts{}, &view{}
	var sites []*site
	for i, ingress := range ingresses {
		ingress.Created = time.Unix(int64(i), 0)
		sites = append(sites, newSite(v, ingress))
	}
	all.add(v, sites)
	return all
}

func TestARequestFindsItsRoute(t *testing.T) {
	guarded := ingressOf("one", "guarded", "a.test Prefix /admin admin")
	guarded.BasicAuth = &routing.BasicAuth{}
	all := hostsOf(
		ingressOf("one", "first", "a.test Prefix / root", "a.test Prefix /aaa/ aaa", "a.test Prefix /aaa/bbb bbb", "a.test Exact /aaa exact", "a.test Exact /dir/ dir",
			"a.test Regexp /v[0-9]+(/|$) versioned", "narrow.test Prefix /only only", "*.wild.test Prefix /w wildcard", "own.wild.test Prefix /own own", "*.wild.test Fallback - wild-default"),
		ingressOf("one", "second", "a.test Prefix /aaa second", "a.test Prefix /more more"),
		guarded,
		ingressOf("two", "thief", "a.test Prefix /stolen thief", "other.wild.test Prefix /o other"),
		ingressOf("three", "any", "* Prefix /any any", "* Fallback - default"),
	)
	for url, want := range map[string]string{
		"a.test/": "root", "A.Test.:8080/x": "root", "a.test/aaa": "exact", "a.test/aaa/": "aaa", "a.test/aaa/ccc": "aaa", "a.test/aaab": "root", "a.test/AAA": "root",
		"a.test/aaa/bbb": "bbb", "a.test/aaa/bbb/": "bbb", "a.test/aaa/bbbxyz": "aaa", "a.test/dir": "root", "a.test/dir/": "dir",
		"a.test/V12/x": "versioned", "a.test/v1x": "root", "a.test/more": "more", "a.test/stolen": "root",
		"x.wild.test/w": "wildcard", "x.wild.test/z": "wild-default", "own.wild.test/own": "own", "own.wild.test/w": "wild-default",
		"wild.test/w": "default", "y.x.wild.test/any": "any", "192.0.2.1/": "default",
		// Neither falls to a route of another namespace.
		"narrow.test/any": "", "other.wild.test/w": "",
		"a.test/admin/x": "admin", "a.test//admin": "admin", "a.test/x/../admin": "admin", "a.test/./admin/": "admin", "a.test/admin/x;a=b": "admin",
		"a.test/admin/../x": "ambiguous", "a.test/admin;a=b": "ambiguous", "a.test/x/..;/admin": "ambiguous", `a.test/x\..\admin`: "ambiguous",
		"a.test/aaa/../more": "more", "a.test/x;a=b": "root", "a.test/.well-known/x": "root",
	} {
		if got := routeFor(all, url); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestTheNodesOwnManifestsComeFirstAndADeletionTakesEffect(t *testing.T) {
	r := newRig(t)
	for _, view := range names.Views() {
		r.write(view, serviceLine("default", "web", r.backend(says("view "+string(view)+"."))), routing.Line{Ingress: ingressOf("default", "web", "a.test Prefix / web")})
	}
	r.expect("http://a.test/", "200 view local-.")
	r.write(names.Local, routing.Line{Ingress: ingressOf("default", "web")})
	r.expect("http://a.test/", "200 view .")
	r.write(names.Cluster, serviceLine("default", "web"))
	r.expect("http://a.test/", "503")
	r.must(r.journals[names.Cluster].Rewrite(nil))
	r.write(names.Cluster)
	r.expect("http://a.test/", "404")
}

func TestEachNameGetsItsCertificate(t *testing.T) {
	r := newRig(t)
	entry := func(life time.Duration, name string, hosts ...string) routing.TLS {
		certificate, key := routingtest.Certificate(t, time.Now().Add(life), name)
		return routing.TLS{Hosts: hosts, Certificate: certificate, Key: key}
	}
	first := ingressOf("one", "first", "a.test Prefix / web", "b.test Prefix / web", "*.wild.test Prefix / web", "x.wild.test Prefix / web", "bare.test Prefix / web", "wrong.test Prefix / web")
	first.TLS = []routing.TLS{entry(-time.Hour, "a.test", "a.test"), entry(time.Hour, "a.test", "a.test"), entry(time.Hour, "b.test", "b.test"),
		entry(time.Hour, "*.wild.test", "*.wild.test"), {Hosts: []string{"bare.test"}}, entry(time.Hour, "else.test", "wrong.test")}
	thief := ingressOf("two", "thief", "c.test Prefix / web")
	thief.TLS = []routing.TLS{entry(time.Hour, "bare.test", "bare.test")}
	r.write(names.Cluster, routing.Line{Ingress: first}, routing.Line{Ingress: thief})
	for name, want := range map[string]string{
		"a.test": "a.test", "B.test": "b.test", "x.wild.test": "*.wild.test", "y.wild.test": "*.wild.test", "wrong.test": "else.test",
		"bare.test": "ingress.invalid", "unknown.test": "ingress.invalid", "": "ingress.invalid",
	} {
		conn, err := tls.Dial("tcp", r.secure, &tls.Config{ServerName: name, InsecureSkipVerify: true})
		r.must(err)
		if leaf := conn.ConnectionState().PeerCertificates[0]; leaf.DNSNames[0] != want || leaf.NotAfter.Before(time.Now()) {
			t.Errorf("%q: got %v until %s, want %s", name, leaf.DNSNames, leaf.NotAfter, want)
		}
		r.must(conn.Close())
	}
}
