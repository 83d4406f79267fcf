// Command web is the examples' server. It serves one page, with that of $BACKEND or the count of visits in $REDIS below it, and shuts down gracefully.
package main

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const (
	head = `<!doctype html>
<meta charset="utf-8">
<title>Berth</title>
`
	body = `<h1>%s</h1>
<p>Served by pod %s.</p>
%s`
)

func servePage(w http.ResponseWriter, _ *http.Request) {
	var below string
	var err error
	switch backend, database := os.Getenv("BACKEND"), os.Getenv("REDIS"); {
	case backend != "":
		below, err = fetch(backend)
	case database != "":
		var visits int
		visits, err = addVisits(database, 1)
		below = fmt.Sprintf("<p>This is visit %d.</p>\n", visits)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	_, _ = fmt.Fprintf(w, head+body, html.EscapeString(os.Getenv("GREETING")), html.EscapeString(os.Getenv("HOSTNAME")), strings.TrimPrefix(below, head))
}

func serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if _, err := addVisits(os.Getenv("REDIS"), 0); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func addVisits(database string, count int) (visits int, err error) {
	conn, err := net.DialTimeout("tcp", database, 5*time.Second)
	if err != nil {
		return 0, fmt.Errorf("connecting to the database: %w", err)
	}
	defer func() { _ = conn.Close() }()
	err = conn.SetDeadline(time.Now().Add(10 * time.Second))
	_, writeErr := fmt.Fprintf(conn, "INCRBY visits %d\r\n", count)
	_, readErr := fmt.Fscanf(conn, ":%d\n", &visits)
	if err := cmp.Or(err, writeErr, readErr); err != nil {
		return 0, fmt.Errorf("counting the visits: %w", err)
	}
	return visits, nil
}

// fetch opens a connection for each page, so that the pages go to all of the backend's pods.
func fetch(url string) (string, error) {
	response, err := (&http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return "", fmt.Errorf("asking the back end: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", url, response.Status)
	}
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

func main() {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	routes := http.NewServeMux()
	routes.HandleFunc("/{$}", servePage)
	routes.HandleFunc("/ready", serveReadiness)
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: 10 * time.Second, Handler: routes}
	failed := make(chan error)
	go func() { failed <- server.ListenAndServe() }()
	log.Print("serving on ", server.Addr)
	select {
	case err := <-failed:
		log.Fatal(err)
	case <-stopping.Done():
	}
	log.Print("finishing open requests")
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
