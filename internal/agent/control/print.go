package control

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"berth/internal/agent/timeline"
	"berth/status"
)

// FormatDescription spells a pod for a terminal, and then the pods of its name that it still waits for or has just replaced.
func FormatDescription(pod status.Description, now time.Time) string {
	text := formatVersion(pod, now)
	for i, earlier := range pod.Earlier {
		if i == 0 || earlier.State != status.StateGone || earlier.Stuck {
			text += "\n--- An earlier pod of this name ---\n\n" + formatVersion(earlier, now)
		}
	}
	return text
}

func formatVersion(pod status.Description, now time.Time) string {
	facts := []string{"Pod:\t" + pod.Namespace + "/" + pod.Name, "UID:\t" + string(pod.UID), "Source:\t" + pod.Source}
	if pod.State != status.StateGone {
		facts = append(facts,
			fmt.Sprintf("State:\t%s, %d/%d ready", pod.State, pod.Ready, pod.Containers), fmt.Sprintf("Restarts:\t%d", pod.Restarts), "IP:\t"+cmp.Or(pod.IP, "-"),
			fmt.Sprintf("Usage:\t%s of CPU time, %.1f MiB", formatSeconds(pod.CPUSeconds), float64(pod.MemoryBytes)/(1<<20)))
	}
	for _, volume := range pod.ImageVolumes {
		facts = append(facts, fmt.Sprintf("Data:\t%s in container %s is the image's VOLUME, and goes with the pod; mount a hostPath there to keep it", volume.Path, volume.Container))
	}
	steps := []string{"TIME\tTOOK\tSTEP\tCONTAINER\tDETAIL"}
	for _, step := range pod.Timeline {
		steps = append(steps, formatStep(step, now))
	}
	text := pod.Summary + "\n\n" + align(facts) + "\n" + align(steps)
	if pod.Dropped > 0 {
		text += fmt.Sprintf("Steps in between that are no longer kept: %d\n", pod.Dropped)
	}
	return text
}

func formatStep(step status.Step, now time.Time) string {
	layout := "15:04:05.000"
	took := "-"
	container := cmp.Or(step.Container, "-")
	if now.Sub(step.Began) > 12*time.Hour {
		layout = "Jan _2 " + layout
	}
	if step.Seconds > 0 {
		took = formatSeconds(step.Seconds)
	}
	if step.Restarts > 0 {
		container += fmt.Sprintf(" #%d", step.Restarts+1)
	}
	var notes []string
	switch step.Outcome {
	case timeline.UnderWay:
		took += " so far"
	case timeline.Failed, timeline.Cancelled:
		notes = append(notes, string(step.Outcome))
	}
	if step.Retries > 0 {
		notes = []string{strings.Join(append(notes, fmt.Sprintf("on try %d", step.Retries+1)), " ")}
	}
	if step.Detail != "" {
		notes = append(notes, step.Detail)
	}
	return strings.Join([]string{step.Began.In(now.Location()).Format(layout), took, step.Step, container, strings.Join(notes, ": ")}, "\t")
}

func formatSeconds(seconds float64) string {
	switch exact := time.Duration(seconds * float64(time.Second)); {
	case exact < time.Millisecond:
		return "<1ms"
	case exact < time.Second:
		return exact.Round(time.Millisecond).String()
	case exact < time.Minute:
		return exact.Round(100 * time.Millisecond).String()
	default:
		return exact.Round(time.Second).String()
	}
}

func align(rows []string) string {
	var table, trimmed strings.Builder
	writer := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	// Writing to memory cannot fail.
	_, _ = fmt.Fprintln(writer, strings.Join(rows, "\n"))
	_ = writer.Flush()
	for line := range strings.Lines(table.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}
