package control

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"berth/internal/agent/timeline"
	"berth/internal/api/columns"
	"berth/status/workloads"
)

// FormatObject spells anything but a pod for a terminal.
func FormatObject(object ObjectDescription, now time.Time) string {
	item := object.Item
	facts := []string{item.Kind + ":\t" + strings.TrimPrefix(item.Namespace+"/"+item.Name, "/")}
	if item.File != "" {
		facts = append(facts, "File:\t"+timeline.Line(item.File))
	}
	var runs []string
	if workload := object.Workload; workload != nil {
		facts = append(facts, workloadFacts(*workload, now)...)
		runs = runRows(workload.Schedule, now)
	}
	if service := object.Service; service != nil {
		facts = append(facts, serviceFacts(*service)...)
	}
	var routes []string
	if ingress := object.Ingress; ingress != nil {
		facts = append(facts, ingressFacts(*ingress, now)...)
		routes = routeRows(*ingress)
	}
	var pods, events []string
	for _, pod := range object.Pods {
		name := pod.Name
		if pod.Old {
			name += " (old)"
		}
		pods = append(pods, fmt.Sprintf("%s\t%d/%d\t%s\t%d\t%s\t%s", name, pod.Ready, pod.Containers, pod.State, pod.Restarts, columns.Since(pod.Started, now), cmp.Or(pod.Why, "-")))
	}
	for _, event := range item.Events {
		events = append(events, fmt.Sprintf("%s\t%d\t%s\t%s", columns.Since(event.Last, now), event.Count, event.Reason, timeline.Line(event.Message)))
	}
	return item.Summary + "\n\n" + align(facts) + section("JOB\tSTATE\tSTARTED\tTOOK", runs) + section("HOST\tPATH\tMATCH\tSERVICE\tREADY BACKENDS", routes) +
		section("POD\tREADY\tSTATUS\tRESTARTS\tAGE\tWHY", pods) + section("AGE\tCOUNT\tEVENT\tDETAIL", events)
}

func section(header string, rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	return "\n" + align(append([]string{header}, rows...))
}

func formatTime(at, now time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.In(now.Location()).Format("2006-01-02 15:04:05 MST")
}

func workloadFacts(workload workloads.Workload, now time.Time) []string {
	facts := []string{"Images:\t" + timeline.Line(strings.Join(workload.Images, ", "))}
	switch schedule := workload.Schedule; {
	case schedule != nil:
		return append(facts, "Schedule:\t"+timeline.Line(schedule.Spec)+", in "+schedule.TimeZone, "Last run:\t"+formatTime(schedule.Last, now), "Next run:\t"+formatTime(schedule.Next, now))
	case workload.Kind == "Job":
		return append(facts, fmt.Sprintf("Completions:\t%d of %d", workload.Ready, workload.Desired))
	case workload.Revision != "":
		facts = append(facts, "Revision:\t"+workload.Revision)
	}
	return append(facts, fmt.Sprintf("Pods:\t%d desired, %d ready, %d up to date", workload.Desired, workload.Ready, workload.Updated))
}

func runRows(schedule *workloads.Schedule, now time.Time) (rows []string) {
	if schedule == nil {
		return nil
	}
	for _, run := range schedule.Runs {
		rows = append(rows, strings.Join([]string{run.Name, run.State, formatTime(run.Started, now), columns.Since(run.Started, cmp.Or(run.Ended, now))}, "\t"))
	}
	return rows
}

func serviceFacts(service workloads.Service) []string {
	facts := []string{"Type:\t" + string(service.Type), "DNS name:\t" + service.DNSName, "Cluster IP:\t" + cmp.Or(service.ClusterIP, "-")}
	for _, port := range service.Ports {
		fact := strings.TrimSpace(fmt.Sprintf("Port:\t%d/%s %s", port.Port, port.Protocol, port.Name)) + ", to the pods' port " + port.Target
		if len(port.Published) > 0 {
			fact += ", published at " + strings.Join(port.Published, " and ")
		}
		facts = append(facts, fact)
	}
	return facts
}

func ingressFacts(ingress workloads.Ingress, now time.Time) (facts []string) {
	for _, certificate := range ingress.Certificates {
		fact := fmt.Sprintf("%s, for %s, expires %s", certificate.Secret, strings.Join(certificate.Names, ", "), formatTime(certificate.Expires, now))
		if certificate.ACME {
			fact += ", renewed by ACME"
		}
		facts = append(facts, "Certificate:\t"+timeline.Line(fact))
	}
	for _, problem := range ingress.MoreProblems {
		facts = append(facts, "Problem:\t"+timeline.Line(problem))
	}
	return facts
}

func routeRows(ingress workloads.Ingress) (rows []string) {
	const maxNamed = 3
	for _, route := range ingress.Routes {
		backends := cmp.Or(strings.Join(route.Endpoints[:min(len(route.Endpoints), maxNamed)], ", "), "none")
		if more := len(route.Endpoints) - maxNamed; more > 0 {
			backends += fmt.Sprintf(" and %d more", more)
		}
		if !route.Served {
			backends = "not served"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s:%s\t%s", route.Host, timeline.Line(cmp.Or(route.Path, "-")), route.Match, route.Service, route.Port, backends))
	}
	return rows
}
