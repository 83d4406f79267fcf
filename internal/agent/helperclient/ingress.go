package helperclient

import (
	"context"
	"errors"

	"berth/internal/helper/names"
	"berth/internal/helper/protocol"
	"berth/internal/helper/routing"
	"berth/internal/mailbox"
)

// ingressState is what the helper is to listen for. The Client's mutex guards it.
type ingressState struct {
	settings routing.Settings
	// unsent is set until the helper has been asked, and applied once it has answered.
	unsent, applied bool
	refusal         error
	answered        mailbox.Signal
}

// Prepare makes the helper's folder.
func (c *Client) Prepare() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.createFolder()
}

// RoutesJournal is where a view's routes go. It can be written once Prepare has succeeded.
func (c *Client) RoutesJournal(view names.View) *routing.Journal {
	return &routing.Journal{Folder: string(c.folder), Name: routing.JournalName(view)}
}

// IngressSettings are the last that any run of the agent has set. The helper has taken them once applied is set, unless it says why not.
func (c *Client) IngressSettings() (settings routing.Settings, applied bool, refusal error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ingress.settings, c.ingress.applied, c.ingress.refusal
}

// IngressAnswered is ready when the helper has taken or refused settings.
func (c *Client) IngressAnswered() <-chan struct{} { return c.ingress.answered }

// SetIngress has the helper listen as the settings say, from now on and after each of its restarts.
func (c *Client) SetIngress(settings routing.Settings) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.createFolder(); err != nil {
		return err
	}
	if err := c.folder.IngressSettings().Save(settings); err != nil {
		return err
	}
	c.ingress.settings, c.ingress.unsent, c.ingress.applied = settings, true, false
	c.changed.Notify()
	return nil
}

// sendIngress takes a refusal for no fault of the whole node, and asks again in the next round.
func (c *Client) sendIngress(ctx context.Context) error {
	c.mu.Lock()
	settings, due := c.ingress.settings, c.ingress.unsent || c.ingress.refusal != nil
	c.ingress.unsent = false
	c.mu.Unlock()
	if !due {
		return nil
	}
	err := c.ask(ctx, protocol.Request{Verb: protocol.SetIngress, Ingress: settings})
	if _, refused := errors.AsType[protocol.Refusal](err); err != nil && !refused {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ingress.applied, c.ingress.refusal = !c.ingress.unsent, err
	c.ingress.answered.Notify()
	return nil
}

// IngressFailures has none if the helper does not answer. ctx must end before it would count as hung.
func (c *Client) IngressFailures(ctx context.Context) []routing.Failure {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, status, _ := c.call(ctx, protocol.Request{Verb: protocol.IngressFailures})
	return status.IngressFailures
}
