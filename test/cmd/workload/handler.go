package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/websocket"
	"golang.org/x/sys/unix"
)

// newHandler lets a test look around and act from inside the container. Each route takes one argument, arg.
func newHandler(w witness, health *health) http.Handler {
	mux := http.NewServeMux()
	route := func(path string, answer func(r *http.Request, arg string) (string, error)) {
		mux.HandleFunc(path, func(response http.ResponseWriter, r *http.Request) {
			text, err := answer(r, r.FormValue("arg"))
			if err != nil {
				response.WriteHeader(http.StatusInternalServerError)
				text = err.Error()
			}
			_, _ = io.WriteString(response, text)
		})
	}
	addTraffic(route)
	// /echo is a WebSocket. It sends the request's URL and headers, and then returns what it gets.
	mux.Handle("/echo", websocket.Server{Handler: func(conn *websocket.Conn) {
		_, _ = fmt.Fprintln(conn, conn.Request().URL, conn.Request().Header)
		_, _ = io.Copy(conn, conn)
	}})
	var burning atomic.Bool
	route("/name", func(*http.Request, string) (string, error) { return w.name, nil })
	route("/peer", func(r *http.Request, _ string) (string, error) {
		host, _, err := net.SplitHostPort(r.RemoteAddr)
		if err != nil {
			return "", fmt.Errorf("parsing the peer's address: %w", err)
		}
		return host, nil
	})
	route("/env", func(_ *http.Request, name string) (string, error) { return os.Getenv(name), nil })
	route("/args", func(*http.Request, string) (string, error) { return strings.Join(os.Args, " "), nil })
	route("/hostname", func(*http.Request, string) (string, error) { return os.Hostname() })
	route("/link", func(_ *http.Request, path string) (string, error) { return os.Readlink(path) })
	route("/read", func(_ *http.Request, path string) (string, error) {
		content, err := os.ReadFile(path)
		return string(content), err
	})
	route("/write", func(_ *http.Request, arg string) (string, error) {
		path, content, _ := strings.Cut(arg, "=")
		return "", os.WriteFile(path, []byte(content), 0o644)
	})
	route("/healthy", func(_ *http.Request, healthy string) (string, error) { return "", health.set(healthy != "") })
	route("/stat", func(_ *http.Request, path string) (string, error) {
		info, err := os.Stat(path)
		if err != nil {
			return "", fmt.Errorf("inspecting the file: %w", err)
		}
		owner := info.Sys().(*syscall.Stat_t)
		return fmt.Sprintf("%d:%d %s", owner.Uid, owner.Gid, info.Mode()), nil
	})
	route("/uname", func(*http.Request, string) (string, error) {
		var names unix.Utsname
		err := unix.Uname(&names)
		return unix.ByteSliceToString(names.Sysname[:]), err
	})
	route("/mount", func(_ *http.Request, path string) (string, error) {
		return "", unix.Mount("pod-made", path, "tmpfs", 0, "")
	})
	route("/fill", func(_ *http.Request, arg string) (string, error) {
		path, size, _ := strings.Cut(arg, "=")
		mebibytes, err := strconv.Atoi(size)
		return "", errors.Join(err, os.WriteFile(path, make([]byte, mebibytes<<20), 0o644))
	})
	route("/allocate", func(_ *http.Request, size string) (string, error) {
		mebibytes, err := strconv.Atoi(size)
		if err != nil {
			return "", fmt.Errorf("parsing the size: %w", err)
		}
		_, err = unix.Mmap(-1, 0, mebibytes<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		if err != nil {
			return "", fmt.Errorf("allocating memory: %w", err)
		}
		return "", nil
	})
	route("/burn", func(_ *http.Request, on string) (string, error) {
		if wanted := on != ""; burning.Swap(wanted) != wanted && wanted {
			go func() {
				for burning.Load() {
					runtime.Gosched()
				}
			}()
		}
		return "", nil
	})
	route("/get", func(_ *http.Request, url string) (string, error) { return get(url) })
	route("/print", func(_ *http.Request, lines string) (string, error) { return "", printLines(lines) })
	route("/exit", func(_ *http.Request, arg string) (string, error) {
		code, err := strconv.Atoi(arg)
		if err != nil {
			return "", fmt.Errorf("parsing the exit code: %w", err)
		}
		w.say("exit")
		os.Exit(code)
		return "", nil
	})
	route("/event", func(r *http.Request, event string) (string, error) {
		w.say(event + r.Header.Get("X-Suffix"))
		if r.FormValue("hang") != "" {
			<-r.Context().Done()
		}
		return "", nil
	})
	return mux
}

func get(url string) (string, error) {
	response, err := (&http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return "", fmt.Errorf("sending the request: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", fmt.Errorf("reading the response: %w", err)
	}
	return string(body), nil
}

// printLines prints the numbered lines FIRST-LAST, each of 100 bytes.
func printLines(span string) error {
	var first, last int
	if _, err := fmt.Sscanf(span, "%d-%d", &first, &last); err != nil {
		return fmt.Errorf("parsing the range of lines %q: %w", span, err)
	}
	var text bytes.Buffer
	for number := first; number <= last; number++ {
		fmt.Fprintf(&text, "line %08d %s\n", number, strings.Repeat("x", 85))
	}
	if _, err := os.Stdout.Write(text.Bytes()); err != nil {
		return fmt.Errorf("printing the lines: %w", err)
	}
	return nil
}
