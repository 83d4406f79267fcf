package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"berth/test/framework/load"
)

// addTraffic adds the routes with which a test uses the network from inside the container.
func addTraffic(route func(string, func(*http.Request, string) (string, error))) {
	addPackets(route)
	route("/bytes", func(_ *http.Request, count string) (string, error) {
		n, err := strconv.Atoi(count)
		return strings.Repeat("x", n), err
	})
	route("/resolve", func(_ *http.Request, question string) (string, error) {
		kind, name, _ := strings.Cut(question, " ")
		answers, err := resolve(kind, name)
		slices.Sort(answers)
		return strings.Join(answers, " "), err
	})
	route("/resolve-once", func(request *http.Request, name string) (string, error) {
		return resolveOnce(request.Context(), name, net.Dial)
	})
	route("/udp", func(_ *http.Request, address string) (string, error) { return askByDatagram(address) })
	loads := make(chan *load.Load, 1)
	route("/start-load", func(_ *http.Request, url string) (string, error) {
		loads <- load.Start(func() (string, error) { return get(url) })
		return "", nil
	})
	route("/stop-load", func(*http.Request, string) (string, error) { return (<-loads).Stop().String(), nil })
}

func answerDatagrams(name, port string) {
	conn, err := net.ListenPacket("udp", ":"+port)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			if _, from, err := conn.ReadFrom(buffer); err == nil {
				_, _ = conn.WriteTo([]byte(name), from)
			}
		}
	}()
}

// askByDatagram sends a packet that needs fragments, always from the same port, so that all its questions are one flow.
func askByDatagram(address string) (string, error) {
	conn, err := (&net.Dialer{LocalAddr: &net.UDPAddr{Port: 40000}}).Dial("udp", address)
	if err != nil {
		return "", fmt.Errorf("opening a socket: %w", err)
	}
	defer func() { _ = conn.Close() }()
	buffer := make([]byte, 3000)
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return "", fmt.Errorf("setting the deadline: %w", err)
	}
	if _, err := conn.Write(buffer); err != nil {
		return "", fmt.Errorf("sending the datagram: %w", err)
	}
	n, err := conn.Read(buffer)
	if err != nil {
		return "", fmt.Errorf("waiting for the answer: %w", err)
	}
	return string(buffer[:n]), nil
}
