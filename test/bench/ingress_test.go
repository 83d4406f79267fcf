package bench

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/internal/helper/routing/routingtest"
	"berth/test/framework/host"
	"berth/test/framework/visitor"
)

const (
	proxyIdleMemory = "Memory before the first request"
	proxyBusyMemory = "Memory under load"
	// wantedThroughput is the part of nginx's that the Ingress aims at.
	wantedThroughput = 2.0 / 3
	siteName         = "site.test"

	nginxPreamble = `daemon off; user root root; pid %[1]s/nginx.pid; error_log stderr; events { worker_connections 4096; }
		http { access_log off; keepalive_requests 1000000;
		client_body_temp_path %[1]s/body; proxy_temp_path %[1]s/p; fastcgi_temp_path %[1]s/f; uwsgi_temp_path %[1]s/u; scgi_temp_path %[1]s/s;`
	nginxBackend = nginxPreamble + `server { listen 8080; return 200 %[2]s; } }`
	// nginxProxy keeps its connections to the backend, and sets the headers that the Ingress does.
	nginxProxy = `worker_processes auto;` + nginxPreamble + `
		upstream backend { server %[2]s:8080; keepalive 256; keepalive_requests 1000000; }
		server { listen 8080; listen 8443 ssl; ssl_protocols TLSv1.3; ssl_certificate %[1]s/tls.crt; ssl_certificate_key %[1]s/tls.key;
			ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
			location / { proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $host;
				proxy_set_header X-Real-IP $remote_addr; proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Host $host;
				proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header X-Forwarded-Port $server_port; } } }`
	// wrkScript prints what the benchmark reads.
	wrkScript = `done = function(summary, latency)
		local e = summary.errors
		io.write(string.format("result %d %d %d %d\n", summary.requests, summary.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
	end
	`
)

// traffic is a kind of request. script is more Lua for wrk.
type traffic struct{ name, scheme, script string }

func allTraffic() []traffic {
	return []traffic{
		{"HTTP GET", "http", ""},
		{"HTTPS GET", "https", ""},
		{"HTTPS POST", "https", `wrk.method = "POST"; wrk.body = string.rep("x", 1024)`},
	}
}

func (t traffic) rate() string    { return t.name + ", requests a second" }
func (t traffic) latency() string { return t.name + ", p99" }
func (t traffic) cpu() string     { return t.name + ", proxy's CPU for a request" }

// proxy is one that leads to the backend. ports are by scheme.
type proxy struct {
	processes
	ports map[string]string
}

// startBackend runs nginx in a pod, and returns its address.
func startBackend(h *host.Host) string {
	config := fmt.Sprintf(nginxBackend, "/tmp", strings.Repeat("x", 1024))
	image := h.Registry.BuildFromPrograms(registryv1.Config{Entrypoint: []string{"nginx", "-e", "stderr", "-c", "/nginx.conf"}}, map[string][]byte{"/nginx.conf": []byte(config)}, "nginx")
	manifests := fmt.Sprintf(`
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: nginx, image: %q, readinessProbe: {tcpSocket: {port: 8080}}}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}
`, h.Registry.PushImage("nginx:1", image))
	h.Write(host.ManifestDir+"/web.yaml", manifests)
	h.StartAgent()
	h.Run(host.Program("berth-agent"), "wait")
	return h.Pods()[0].Status.PodIP
}

func startIngress(h *host.Host, certificate, key []byte) proxy {
	h.Write(host.ManifestDir+"/ingress.yaml", visitor.Ingress("web", siteName, "web", `, annotations: {nginx.ingress.kubernetes.io/ssl-redirect: "false"}`, ", tls: [{secretName: site}]")+
		fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: site}, stringData: {tls.crt: %q, tls.key: %q}}\n", certificate, key))
	h.Run(host.Program("berth-agent"), "wait")
	return proxy{processes{h, []int{h.HelperPID()}}, map[string]string{"http": "80", "https": "443"}}
}

func startNginx(h *host.Host, backend string, certificate, key []byte) proxy {
	h.Write(h.Dir+"/tls.crt", string(certificate))
	h.Write(h.Dir+"/tls.key", string(key))
	h.Write(h.Dir+"/nginx.conf", fmt.Sprintf(nginxProxy, h.Dir, backend))
	all := processesOf(h, h.Start(host.Program("nginx"), "-e", "stderr", "-c", h.Dir+"/nginx.conf"))
	h.Eventually(func() error {
		_, err := h.Get("http://127.0.0.1:8080")
		return err
	})
	for _, child := range strings.Fields(h.Read(fmt.Sprintf("/proc/%d/task/%[1]d/children", all.pids[0]))) {
		pid, err := strconv.Atoi(child)
		h.Must(err)
		all.pids = append(all.pids, pid)
	}
	return proxy{all, map[string]string{"http": "8080", "https": "8443"}}
}

// load sends requests from the other machine on 64 connections, and fails if any of them does.
func (p proxy) load(kind traffic, length time.Duration, record recorder) {
	script := filepath.Join(p.h.Dir, "wrk.lua")
	p.h.Write(script, wrkScript+kind.script)
	before := p.cpuSeconds()
	output := p.h.Run("ip", "netns", "exec", "outside", "wrk", "-t1", "-c64", "-d"+length.String(), "-s", script, kind.scheme+"://"+siteName+":"+p.ports[kind.scheme])
	var requests, microseconds, p99, failed float64
	_, err := fmt.Sscan(regexp.MustCompile(`result (.*)`).FindStringSubmatch(output)[1], &requests, &microseconds, &p99, &failed)
	p.h.Must(err)
	host.Equal(p.h, "the failed requests", failed, 0)
	record(kind.rate(), requests/microseconds*1e6)
	record(kind.latency(), p99/1e3)
	record(kind.cpu(), (p.cpuSeconds()-before)/requests*1e6)
	record(proxyBusyMemory, p.proportionalMiB())
}

func measureProxy(name string) func(*host.Host, recorder) {
	return func(h *host.Host, record recorder) {
		h.Outside()
		h.Shell(`echo "$1 $2" >>/etc/hosts`, host.NodeIP, siteName)
		backend := startBackend(h)
		certificate, key := routingtest.Certificate(h.T, time.Now().Add(time.Hour), siteName)
		var p proxy
		if name == berth {
			p = startIngress(h, certificate, key)
		} else {
			p = startNginx(h, backend, certificate, key)
		}
		record(proxyIdleMemory, p.proportionalMiB())
		p.load(allTraffic()[1], time.Second, func(string, float64) {})
		for _, kind := range allTraffic() {
			p.load(kind, 5*time.Second, record)
		}
	}
}

func TestIngress(t *testing.T) {
	const nginx = "nginx"
	samples := newJournal(t)
	for round := range rounds(t) {
		for _, system := range []string{berth, nginx} {
			samples.measure(t, fmt.Sprint(system, round), system, host.Containerd, measureProxy(system))
		}
	}
	if host.Inside() {
		return
	}
	all := samples.read(t)
	var rows []row
	for _, kind := range allTraffic() {
		rows = append(rows, row{kind.rate(), "", 0}, row{kind.latency(), "ms", 0}, row{kind.cpu(), "µs", 0})
	}
	fmt.Println(all.table(append(rows, row{proxyIdleMemory, "MiB", 0}, row{proxyBusyMemory, "MiB", 0}), nginx, berth))
	for _, kind := range allTraffic() {
		part, outcome := all.of(berth, kind.rate()).median()/all.of(nginx, kind.rate()).median(), ""
		if part < wantedThroughput {
			outcome = ", **missed**"
		}
		fmt.Printf("%s: the Ingress has %.2f of nginx's throughput. The target is %.2f%s.\n", kind.name, part, wantedThroughput, outcome)
	}
}
