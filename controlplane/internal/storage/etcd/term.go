package etcd

import (
	"context"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const termKey = "/berth/term"

var errTermOver = errors.New("another server has become the leader")

// Term is one server's time as the leader, known by the revision at which it began. etcd refuses the writes of an
// earlier one, so a leader that was frozen or cut off does no harm, and its successor reads all that it will ever have written.
type Term int64

// TermHeader carries the Term of a write that a controller makes through the API.
const TermHeader = "Berth-Term"

type termOfWrite struct{}

// BeginTerm ends the last one.
func (c *Client) BeginTerm(ctx context.Context, leader string) (Term, error) {
	response, err := c.Put(ctx, termKey, leader)
	if err != nil {
		return 0, fmt.Errorf("beginning a term: %w", err)
	}
	return Term(response.Header.Revision), nil
}

// CurrentTerm returns 0 before the first.
func (c *Client) CurrentTerm(ctx context.Context) (Term, error) {
	response, err := c.KV.Get(ctx, termKey)
	if err != nil {
		return 0, fmt.Errorf("reading the current term: %w", err)
	}
	if len(response.Kvs) == 0 {
		return 0, nil
	}
	return Term(response.Kvs[0].ModRevision), nil
}

// Fence has the writes of objects under the context fail once the term is over.
func (t Term) Fence(ctx context.Context) context.Context {
	return context.WithValue(ctx, termOfWrite{}, t)
}

// fenceOf returns the condition of a write's term, if it has one.
func fenceOf(ctx context.Context) []clientv3.Cmp {
	if term, fenced := ctx.Value(termOfWrite{}).(Term); fenced {
		return []clientv3.Cmp{WrittenAt(termKey, int64(term))}
	}
	return nil
}
