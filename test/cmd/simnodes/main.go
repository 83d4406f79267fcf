// Command simnodes runs many agents in one process, each on an in-memory runtime and with its own connection.
// Each argument is a node's root folder, with a kubeconfig in it.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"berth/test/cmd/simnodes/report"
)

type settings struct {
	image    string
	maxPods  int64
	dialBack bool
}

func main() {
	var s settings
	flag.StringVar(&s.image, "image", "idle:1", "an image that every node has")
	flag.Int64Var(&s.maxPods, "max-pods", 110, "how many pods a node admits")
	flag.BoolVar(&s.dialBack, "dial-back", true, "hold the request on which the control plane orders connections")
	flag.Parse()
	if err := run(context.Background(), s, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings, roots []string) (err error) {
	klog.SetLogger(logr.Discard())
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	witnesses := map[string]*witness{}
	for i, root := range roots {
		witnesses[filepath.Base(root)], err = startNode(ctx, root, i+1, s, log)
		if err != nil {
			return fmt.Errorf("starting the node in %s: %w", root, err)
		}
	}
	err = http.ListenAndServe(report.Address, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		nodes := map[string]report.Node{}
		for name, witness := range witnesses {
			nodes[name] = witness.report()
		}
		// The caller notices an answer that is cut off.
		_ = json.NewEncoder(w).Encode(nodes)
	}))
	return fmt.Errorf("serving the report: %w", err)
}
