package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// Network keeps the messages apart, each with its descriptors.
	Network = "unixpacket"
	// maxFiles is the most descriptors in one message.
	maxFiles = 8
)

// Conn is a connection to or from the helper.
type Conn struct{ *net.UnixConn }

// Call sends a request. The connection is closed when ctx ends, at the latest.
func (f Folder) Call(ctx context.Context, request Request, files ...syscall.Conn) (Conn, error) {
	dialed, err := new(net.Dialer).DialContext(ctx, Network, f.Socket())
	if err != nil {
		return Conn{}, fmt.Errorf("connecting to the helper: %w", err)
	}
	conn := Conn{dialed.(*net.UnixConn)}
	context.AfterFunc(ctx, conn.Close)
	if err := Send(conn, request, files...); err != nil {
		conn.Close()
		return Conn{}, err
	}
	return conn, nil
}

// Close has nothing to report, as every message has been sent whole.
func (c Conn) Close() { _ = c.UnixConn.Close() }

// AwaitEnd returns when either side has closed the connection.
func (c Conn) AwaitEnd() { _, _ = io.Copy(io.Discard, c.UnixConn) }

// Message is what a Conn carries.
type Message interface{ Request | Reply }

// Send passes copies of the files along, which must stay open during the call.
func Send[M Message](c Conn, message M, files ...syscall.Conn) error {
	text, err := json.Marshal(message)
	if err != nil {
		return fmt.Errorf("encoding a message: %w", err)
	}
	var descriptors []int
	for _, file := range files {
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { descriptors = append(descriptors, int(fd)) })
		}
		if err != nil {
			return fmt.Errorf("getting a descriptor to pass on: %w", err)
		}
	}
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	if _, _, err := c.WriteMsgUnix(text, rights, nil); err != nil {
		return fmt.Errorf("sending a message: %w", err)
	}
	return nil
}

// Receive waits for a message. The caller closes the files.
func Receive[M Message](c Conn) (message M, files []*os.File, err error) {
	size, err := c.nextSize()
	if err != nil {
		return message, nil, fmt.Errorf("waiting for a message: %w", err)
	}
	text, rights := make([]byte, size), make([]byte, unix.CmsgSpace(4*maxFiles))
	_, rightsLength, _, _, err := c.ReadMsgUnix(text, rights)
	if err != nil {
		return message, nil, fmt.Errorf("receiving a message: %w", err)
	}
	// The kernel has written these, so they parse.
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsLength])
	for _, control := range controls {
		descriptors, _ := unix.ParseUnixRights(&control)
		for _, descriptor := range descriptors {
			files = append(files, os.NewFile(uintptr(descriptor), "passed"))
		}
	}
	if err := json.Unmarshal(text, &message); err != nil {
		CloseFiles(files)
		return message, nil, fmt.Errorf("decoding a message: %w", err)
	}
	return message, files, nil
}

// nextSize spares each connection a buffer for the longest message.
func (c Conn) nextSize() (size int, err error) {
	raw, rawErr := c.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Read(func(fd uintptr) bool {
			size, _, err = unix.Recvfrom(int(fd), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
			return !errors.Is(err, unix.EAGAIN)
		})
	}
	if rawErr == nil && err == nil && size == 0 {
		return 0, io.EOF
	}
	return size, errors.Join(rawErr, err)
}

// CloseFiles closes passed descriptors, through which nothing has been written.
func CloseFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// Refusal is the error in a Reply: the helper is there, but could not do it.
type Refusal string

func (r Refusal) Error() string { return "the helper says: " + string(r) }

// Answer waits for a reply that has no files.
func (c Conn) Answer() (Status, error) {
	reply, files, err := Receive[Reply](c)
	CloseFiles(files)
	if err == nil && reply.Error != "" {
		err = Refusal(reply.Error)
	}
	return reply.Status, err
}
