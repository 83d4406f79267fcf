package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// An answer has a resolver's 5 s, in many short waits. Time in which this process did not run then costs one wait, and not all.
const (
	answerWaits = 50
	answerWait  = 100 * time.Millisecond
)

func resolve(kind, name string) (answers []string, err error) {
	switch kind {
	case "PTR":
		answers, err = net.LookupAddr(name)
	case "SRV":
		var records []*net.SRV
		_, records, err = net.LookupSRV("", "", name)
		for _, record := range records {
			answers = append(answers, fmt.Sprint(record.Target, ":", record.Port))
		}
	default:
		answers, err = net.LookupHost(name)
	}
	if err != nil {
		return nil, fmt.Errorf("asking for %s records: %w", kind, err)
	}
	return answers, nil
}

// resolveOnce sends one question for a full name's address. A resolver would ask again, and so hide a lost or refused one.
func resolveOnce(ctx context.Context, name string, dial func(network, server string) (net.Conn, error)) (string, error) {
	var first *question
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, _, server string) (net.Conn, error) {
		if first != nil {
			return nil, errors.Join(errors.New("the only question got no good answer"), first.failure)
		}
		conn, err := dial("udp", server)
		if err != nil {
			return nil, fmt.Errorf("opening a socket for the question: %w", err)
		}
		first = &question{UDPConn: conn.(*net.UDPConn)}
		return first, nil
	}}
	addresses, err := resolver.LookupIP(ctx, "ip4", name)
	if err != nil {
		return "", fmt.Errorf("asking once: %w", err)
	}
	return addresses[0].String(), nil
}

// question is a socket that sets its own deadlines for reading.
type question struct {
	*net.UDPConn
	failure error
}

func (q *question) SetDeadline(time.Time) error { return nil }

func (q *question) Read(answer []byte) (size int, err error) {
	for range answerWaits {
		// It fails only on a closed socket, as Read then does.
		_ = q.SetReadDeadline(time.Now().Add(answerWait))
		size, q.failure = q.UDPConn.Read(answer)
		if !errors.Is(q.failure, os.ErrDeadlineExceeded) {
			break
		}
	}
	return size, q.failure
}
