package policyhub

import "berth/internal/mailbox"

// entry is a place in the list of encoded updates. Each reader holds the first that it has not read, and so keeps the later ones.
type entry struct {
	// written is closed once the other fields are set.
	written chan struct{}
	forAll  []byte
	// forNodes has what only one node is told.
	forNodes map[string][]byte
	next     *entry
}

func newEntry() *entry { return &entry{written: make(chan struct{})} }

// write returns the next entry.
func (e *entry) write(forAll []byte, forNodes map[string][]byte) *entry {
	e.forAll, e.forNodes, e.next = forAll, forNodes, newEntry()
	close(e.written)
	return e.next
}

// readFor takes all that has been written so far, so that a burst costs a node one write.
func (e *entry) readFor(node string) (lines []byte, unread *entry) {
	for ; mailbox.IsClosed(e.written); e = e.next {
		lines = append(append(lines, e.forNodes[node]...), e.forAll...)
	}
	return lines, e
}
