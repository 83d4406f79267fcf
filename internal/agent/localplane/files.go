package localplane

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/statefile"
	"berth/internal/statefile/journal"
)

// Files are two journals of the same state, and the certificates.
type Files struct {
	// Disk is in the root folder.
	Disk string
	// UntilReboot lasts as long as the pods can. With the root folder lost, it is how they are adopted.
	UntilReboot string
	// Issued is in the root folder.
	Issued string
}

// Exist reports whether an earlier run of the agent has had workloads.
func (f Files) Exist() bool {
	return slices.ContainsFunc([]string{f.Disk, f.UntilReboot}, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// Remove forgets the state.
func (f Files) Remove() error {
	return errors.Join(statefile.Remove(f.Disk), statefile.Remove(f.UntilReboot), f.issuedFile().Remove())
}

// entry is a journal's value, under the name KIND/NAMESPACE/NAME. It is a stored format.
type entry struct {
	Object   json.RawMessage `json:"object,omitempty"`
	Record   *record         `json:"record,omitempty"`
	Retained *retainedData   `json:"retained,omitempty"`
}

type retainedData struct {
	Data   map[string][]byte `json:"data,omitempty"`
	Binary map[string][]byte `json:"binary,omitempty"`
}

func entryName(ref podspec.Ref) string { return ref.Kind + "/" + ref.Namespace + "/" + ref.Name }

// isSaved is false for what each run of the agent puts into the store anew.
func isSaved(object cache.Object) bool {
	switch object.(type) {
	case *v1.Node, *v1.ConfigMap, *v1.Secret:
		return false
	}
	return true
}

// load fills the store from the newer of the two files.
func (c *controlPlane) load() {
	stored, _, diskErr := journal.Read(c.Files.Disk)
	copied, sameBoot, copyErr := journal.Read(c.Files.UntilReboot)
	if copied.Revision > stored.Revision {
		stored = copied
	}
	errs := []error{diskErr, copyErr}
	var objects []cache.Object
	for name, value := range stored.Set {
		object, err := c.loadEntry(name, value)
		if err != nil {
			errs = append(errs, fmt.Errorf("loading %s: %w", name, err))
		} else if object != nil {
			c.bringUpToDate(object, sameBoot)
			objects = append(objects, object)
		}
	}
	if err := errors.Join(errs...); err != nil {
		c.Log.Warn("some stored state of the workloads cannot be read; what is lost is made anew from the manifests", "error", err)
	}
	c.saves = stored.Revision
	c.store.Fill(objects)
	c.loadIssued()
}

// loadEntry returns nil for an entry without an object.
func (c *controlPlane) loadEntry(name string, value json.RawMessage) (cache.Object, error) {
	var ref podspec.Ref
	ref.Kind, name, _ = strings.Cut(name, "/")
	ref.Namespace, ref.Name, _ = strings.Cut(name, "/")
	table := c.store.Table(ref.Kind)
	if table == nil {
		return nil, errors.New("its kind is unknown")
	}
	var loaded entry
	if err := json.Unmarshal(value, &loaded); err != nil {
		return nil, fmt.Errorf("decoding it: %w", err)
	}
	if loaded.Record != nil {
		c.records[ref] = *loaded.Record
	}
	if loaded.Retained != nil {
		c.retained[ref] = desired.NewObject(ref, loaded.Retained.Data, loaded.Retained.Binary)
	}
	if loaded.Object == nil {
		return nil, nil
	}
	rules := c.store.Catalog.Lookup(table.Resource().GroupResource())
	object := rules.New()
	if err := json.Unmarshal(loaded.Object, object); err != nil {
		return nil, fmt.Errorf("decoding its object: %w", err)
	}
	rules.PrepareStored(object)
	rules.Default(object)
	return object, nil
}

// bringUpToDate gives a stored object the node's present name. After a reboot no pod is ready, and its address may be another's.
func (c *controlPlane) bringUpToDate(object cache.Object, sameBoot bool) {
	switch object := object.(type) {
	case *v1.PersistentVolume:
		if localpath.IsLocal(object.Name) {
			localpath.Place(object, c.Node.Name)
		}
	case *v1.PersistentVolumeClaim:
		if metav1.HasAnnotation(object.ObjectMeta, localpath.SelectedNodeAnnotation) {
			object.Annotations[localpath.SelectedNodeAnnotation] = c.Node.Name
		}
	case *v1.Pod:
		object.Spec.NodeName = c.Node.Name
		if sameBoot || desired.Terminal(object.Status.Phase) {
			return
		}
		object.Status.PodIP, object.Status.PodIPs = "", nil
		for i := range object.Status.Conditions {
			if condition := &object.Status.Conditions[i]; condition.Type == v1.PodReady || condition.Type == v1.ContainersReady {
				condition.Status = v1.ConditionFalse
			}
		}
	}
}

// flush stores the changes, and then publishes the pods, so that none runs that a power cut would make unknown.
// It publishes them after a failure too: a full disk must not keep a pod from stopping. It must not be called twice at once.
func (c *controlPlane) flush() (saved bool) {
	files := []*journal.File{&c.untilReboot, &c.disk}
	var state *desired.LocalState
	var change journal.Change
	var rewrite bool
	var err error
	c.mu.Lock()
	c.store.Hold(func() {
		state = c.localState()
		// A machine that has no workloads any more starts without any of this after its next reboot.
		if len(c.records)+len(state.Pods) == 0 {
			files = files[:1]
		}
		rewrite = slices.ContainsFunc(files, (*journal.File).NeedsRewrite)
		change, err = c.takeChange(rewrite)
	})
	c.mu.Unlock()
	if err == nil {
		err = c.save(files, change, rewrite)
	}
	if changed := c.Health(err); changed && err != nil {
		c.Log.Warn("cannot store the state of the workloads, and will try again", "error", err)
	}
	c.published.Store(state)
	c.stateChanged.Notify()
	return err == nil
}

func (c *controlPlane) save(files []*journal.File, change journal.Change, rewrite bool) error {
	var errs []error
	if !slices.Contains(files, &c.disk) {
		errs = append(errs, statefile.Remove(c.disk.Path))
	}
	if !rewrite && len(change.Set)+len(change.Deleted) == 0 {
		return errors.Join(errs...)
	}
	c.saves++
	change.Revision = c.saves
	for _, file := range files {
		if rewrite {
			errs = append(errs, file.Rewrite(change))
		} else {
			errs = append(errs, file.Append(change))
		}
	}
	return errors.Join(errs...)
}

// takeChange needs both locks.
func (c *controlPlane) takeChange(everything bool) (journal.Change, error) {
	refs := c.unsaved.Union(c.unsavedNotes)
	c.unsaved.Clear()
	c.unsavedNotes.Clear()
	if everything {
		refs = sets.KeySet(c.records).Union(sets.KeySet(c.retained))
		for _, table := range c.store.State.Kinds() {
			for _, object := range table.Objects() {
				refs.Insert(c.store.RefOf(object))
			}
		}
	}
	change := journal.Change{Set: map[string]json.RawMessage{}}
	for ref := range refs {
		value, err := c.encodeEntry(ref)
		if err != nil {
			return change, fmt.Errorf("encoding %s: %w", ref, err)
		}
		if value != nil {
			change.Set[entryName(ref)] = value
		} else if !everything {
			change.Deleted = append(change.Deleted, entryName(ref))
		}
	}
	return change, nil
}

// encodeEntry returns nil if nothing is to be stored under the name.
//
//nolint:wrapcheck // The caller names the entry.
func (c *controlPlane) encodeEntry(ref podspec.Ref) (value json.RawMessage, err error) {
	var saved entry
	if object := c.store.Find(ref); object != nil && isSaved(object) {
		saved.Object, err = json.Marshal(object)
	}
	if last, written := c.records[ref]; written {
		saved.Record = &last
	}
	if object := c.retained[ref]; object != nil {
		saved.Retained = &retainedData{Data: object.Data, Binary: object.Binary}
	}
	if err != nil || saved.Object == nil && saved.Record == nil && saved.Retained == nil {
		return nil, err
	}
	return json.Marshal(saved)
}
