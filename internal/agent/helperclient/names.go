package helperclient

import (
	"context"
	"fmt"
	"reflect"

	"berth/internal/helper/names"
	"berth/internal/helper/protocol"
)

// Names is one of the helper's DNS servers. The Client's mutex guards it.
type Names struct {
	client   *Client
	view     names.View
	settings names.Settings
	// unsent is set until the helper has accepted the settings, and tried is closed after the next attempt.
	unsent bool
	tried  chan struct{}
}

// Names returns the server of a view.
func (c *Client) Names(view names.View) *Names { return c.names[view] }

// Journal is where the Services go that the helper answers for. It can be written once SetNames has succeeded.
func (n *Names) Journal() *names.Journal {
	return &names.Journal{Folder: string(n.client.folder), Name: n.view.JournalName()}
}

// SetNames has the helper answer DNS as the settings say, from now on and after each of its restarts.
// The channel is closed once the helper has taken them, or has failed to.
func (n *Names) SetNames(settings names.Settings) (tried <-chan struct{}, err error) {
	c := n.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if !settings.Address.IsValid() && !n.settings.Address.IsValid() {
		return nil, nil
	}
	if err := c.createFolder(); err != nil {
		return nil, err
	}
	// Like a pod's own resolv.conf, the helper keeps the last servers while the file is missing or has none.
	if len(settings.Upstreams) == 0 && settings.ResolvConf != "" {
		settings.Upstreams = n.settings.Upstreams
	}
	if !reflect.DeepEqual(settings, n.settings) {
		if err := c.folder.NameSettings(n.view).Save(settings); err != nil {
			return nil, err
		}
	}
	n.settings, n.unsent = settings, true
	c.changed.Notify()
	return n.tried, nil
}

// needsDNS needs the mutex.
func (c *Client) needsDNS() bool {
	return c.names[names.Cluster].settings.Address.IsValid() || c.names[names.Local].settings.Address.IsValid()
}

func (n *Names) send(ctx context.Context, verb protocol.Verb) error {
	n.client.mu.Lock()
	settings, unsent := n.settings, n.unsent
	n.unsent = false
	n.client.mu.Unlock()
	if !unsent {
		return nil
	}
	if err := n.client.ask(ctx, protocol.Request{Verb: verb, Names: settings}); err != nil {
		return fmt.Errorf("serving cluster DNS: %w", err)
	}
	n.endAttempt()
	return nil
}

func (n *Names) endAttempt() {
	n.client.mu.Lock()
	defer n.client.mu.Unlock()
	close(n.tried)
	n.tried = make(chan struct{})
}
