package handler

import "sync"

const maxOutput = 512

// Output keeps the start of what is written to it, from any goroutine.
type Output struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	kept := min(maxOutput-len(o.text), len(data))
	o.text = append(o.text, data[:kept]...)
	if kept < len(data) {
		o.cut = true
	}
	return len(data), nil
}

// Text also reports whether there was more.
func (o *Output) Text() (text string, cut bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text), o.cut
}
