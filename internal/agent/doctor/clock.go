package doctor

import (
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/apiclient"
)

const (
	// noticeableSkew puts the times of a pod's status and events out of order.
	noticeableSkew = 5 * time.Second
	// harmfulSkew is how far the control plane dates its certificates back. Past it, a new one is not yet valid here.
	harmfulSkew = 5 * time.Minute

	clockRemedy = "turn on time synchronization, as with timedatectl set-ntp true"
)

func (e examination) checkClock() []Finding {
	findings := fine("synchronized")
	// With no mode set, this only reads.
	if state, err := unix.Adjtimex(&unix.Timex{}); err != nil {
		findings = []Finding{{Unchecked, "the kernel does not tell whether it is synchronized: " + err.Error(), "see timedatectl"}}
	} else if state == unix.TIME_ERROR {
		findings = warning("not synchronized, says the kernel", clockRemedy)
	}
	s := e.server()
	if invalid, is := errors.AsType[x509.CertificateInvalidError](s.greetErr); is && invalid.Reason == x509.Expired {
		return append(findings, failed("by this clock, the control plane's certificate is not valid: "+invalid.Detail, clockRemedy+", on both machines")...)
	}
	if s.Uncertainty > 0 {
		return append(findings, judgeSkew(s.Greeting)...)
	}
	if e.Kubeconfig != "" {
		findings = append(findings, Finding{Unchecked, "the control plane has not told its time", "see the check of the control plane"})
	}
	return findings
}

func judgeSkew(greeting apiclient.Greeting) []Finding {
	direction := "behind"
	if greeting.Ahead < 0 {
		direction = "ahead of"
	}
	text := fmt.Sprintf("%s %s the control plane's", greeting.Ahead.Abs().Round(time.Second), direction)
	switch certain := greeting.Ahead.Abs() - greeting.Uncertainty; {
	case certain > harmfulSkew:
		return failed(text+", so certificates will be refused", clockRemedy+", on both machines")
	case certain > noticeableSkew:
		return warning(text, clockRemedy+", on both machines")
	}
	return fine(fmt.Sprintf("within %s of the control plane's", (greeting.Ahead.Abs()+greeting.Uncertainty).Truncate(time.Second)+time.Second))
}
