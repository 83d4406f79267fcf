// Command web is the example pod's server. It serves one page and shuts down gracefully.
package main

import (
	"context"
	"fmt"
	"html"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const page = `<!doctype html>
<meta charset="utf-8">
<title>Berth</title>
<h1>%s</h1>
<p>Served by pod %s.</p>
`

func main() {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: ":8080", ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, page, html.EscapeString(os.Getenv("GREETING")), html.EscapeString(os.Getenv("HOSTNAME")))
	})}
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
