// Package mailbox passes a value between goroutines when only the newest one matters.
package mailbox

// Box holds at most one value. Receive from it as from any channel.
type Box[T any] chan T

// New returns an empty box.
func New[T any]() Box[T] { return make(Box[T], 1) }

// Put replaces the unread value, if there is one. It never blocks.
func (b Box[T]) Put(value T) {
	for {
		select {
		case b <- value:
			return
		default:
		}
		select {
		case <-b:
		default:
		}
	}
}

// Offer puts a value back unless a newer one has come.
func (b Box[T]) Offer(value T) {
	select {
	case b <- value:
	default:
	}
}

// Signal is a box without content: any number of notifications wake the receiver once.
type Signal chan struct{}

// NewSignal returns a signal that has not been given.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// IsClosed is for a channel on which nothing is sent. It does not wait.
func IsClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
