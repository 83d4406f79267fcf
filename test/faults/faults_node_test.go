package faults

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// victim is the running main container of a visitor or a replica.
type victim struct {
	pod, id string
	pid     int
}

func (s *strike) victims() (all []victim) {
	processes := s.record.processes()
	for _, pod := range s.record.storedPods() {
		running := slices.IndexFunc(processes, func(p history.Process) bool {
			return p.Pod == pod.Name && p.Container == mainContainer && p.Role == history.Main && p.Gone.IsZero()
		})
		if pod.Spec.NodeName != s.node.Name || strings.HasPrefix(pod.Name, resident) || running < 0 || len(pod.Status.ContainerStatuses) == 0 {
			continue
		}
		if _, id, found := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://"); found {
			all = append(all, victim{pod.Name, id, processes[running].PID})
		}
	}
	return all
}

// pickVictim turns to another node if its own has none.
func (s *strike) pickVictim() (v victim, found bool) {
	for _, s.node = range slices.Concat([]*host.Node{s.node}, s.nodes) {
		if victims := s.victims(); len(victims) > 0 {
			v = victims[s.dice.IntN(len(victims))]
			s.noted.Node, s.noted.Pod = s.node.Name, v.pod
			return v, true
		}
	}
	return v, false
}

// evict gives the agent work that runs into the fault. Replicas are the controller's to delete.
func (s *strike) evict(v victim) {
	if strings.HasPrefix(v.pod, visitor) {
		// The API may be down.
		_ = s.pods.remove(s.h.T.Context(), v.pod, history.Delete)
	}
}

func (s *strike) removeContainer() (repair func()) {
	v, found := s.pickVictim()
	if !found {
		return nil
	}
	// The agent may be quicker with either step.
	if s.node.Runtime == host.Docker {
		_, _ = s.node.Try("docker", "rm", "-f", v.id)
	} else {
		_, _ = s.node.Try("sh", "-c", `ctr -n berth tasks rm -f "$1"; ctr -n berth containers rm "$1"`, "sh", v.id)
		uid, _, _ := strings.Cut(v.id, ".")
		s.racedShims = append(s.racedShims, "containerd-shim -id "+uid)
	}
	s.noted.To = time.Now()
	return func() {}
}

func (s *strike) freezeShim() (repair func()) {
	v, found := s.pickVictim()
	shim := host.Shim(v.pid)
	if !found || shim == 0 || syscall.Kill(shim, syscall.SIGSTOP) != nil {
		return nil
	}
	s.evict(v)
	return func() { _ = syscall.Kill(shim, syscall.SIGCONT) }
}

// hangRegistry gives the node a pod with a new image, whose layer stops half-way. In the end it goes on or breaks off.
func (s *strike) hangRegistry() (repair func()) {
	name := fmt.Sprint(visitor, s.pods.nextSerial())
	pod := newPod(s.h, name, traits{})
	pod.Spec.Containers[0].Image = s.h.Registry.Push(name+":1", registryv1.Config{}, map[string][]byte{"/name": []byte(name)})
	lifted, breaksOff := make(chan struct{}), s.dice.IntN(2) == 0
	s.h.Registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		answer := httptest.NewRecorder()
		s.h.Registry.Store.ServeHTTP(answer, request)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		if size := int64(answer.Body.Len()); size > 1<<20 {
			_, _ = io.CopyN(w, answer.Body, size/2)
			<-lifted
			if breaksOff {
				panic(http.ErrAbortHandler)
			}
		}
		_, _ = answer.Body.WriteTo(w)
		return true
	})
	s.h.Must(s.pods.write(manifest{s.node, pod}))
	return func() {
		s.h.Registry.Intercept(func(http.ResponseWriter, *http.Request) bool { return false })
		close(lifted)
	}
}

// stepClock leaves the clock wrong until the next such fault. More than 5 minutes behind, a node would refuse new certificates.
func (s *strike) stepClock() (repair func()) {
	offsets := []time.Duration{-4 * time.Minute, -10 * time.Second, 10 * time.Second, 3 * time.Hour}
	offset := offsets[s.dice.IntN(len(offsets))]
	setClock(s.node, offset)
	s.noted.To, s.noted.Detail = time.Now(), offset.String()
	return func() {}
}

// setClock sets what test/faults/wrongclock adds to the agent's time. The file is mapped, and so must not be truncated.
func setClock(node *host.Node, offset time.Duration) {
	file, err := os.OpenFile(node.Path("/run/clock-offset"), os.O_CREATE|os.O_WRONLY, 0o644)
	node.Must(err)
	node.Must(errors.Join(binary.Write(file, binary.LittleEndian, int64(offset.Seconds())), file.Close()))
}
