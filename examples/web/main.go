// Command web is the examples' server. It serves one page, with that of $BACKEND below it, and shuts down gracefully.
package main

import (
	"context"
	"fmt"
	"html"
	"io"
	"log"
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
	if backend := os.Getenv("BACKEND"); backend != "" {
		var err error
		below, err = fetch(backend)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
	}
	_, _ = fmt.Fprintf(w, head+body, html.EscapeString(os.Getenv("GREETING")), html.EscapeString(os.Getenv("HOSTNAME")), strings.TrimPrefix(below, head))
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
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(servePage)}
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
