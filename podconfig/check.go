package podconfig

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/filesource"
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/staticpod"
)

// Severity is how much a Finding matters.
type Severity string

// An Error keeps a file or a pod from running. A Note is about a file or an object that is ignored.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Finding is one thing that Check has to say. Line is 0 if it concerns the whole file.
type Finding struct {
	File     string
	Line     int
	Severity Severity
	// Text begins with the field, if there is one. It holds no value of a Secret or a variable.
	Text string
}

// Checker checks manifests as if they were the files of one manifest directory. It changes nothing.
type Checker struct {
	NodeName string
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Refusals adds the reasons, each beginning with its field, for which no node would start a pod.
	Refusals func(*v1.Pod) []string
}

// Result is the outcome of Check. The counts are of the valid objects, without duplicates.
type Result struct {
	Findings                        []Finding
	Files, Workloads, Pods, Objects int
}

// definition is one valid object.
type definition struct {
	path     string
	contents manifest.Contents
	written  metav1.Object
	// One of these is set.
	pod      *v1.Pod
	object   *desired.Object
	resource *manifest.Resource
}

// podAndPlace returns the pod that a definition is or would make, and what goes before its fields. The pod is nil for other kinds.
func (d definition) podAndPlace() (pod *v1.Pod, prefix string) {
	if d.resource == nil {
		return d.pod, ""
	}
	if pod, at := d.resource.TemplatePod(); pod != nil {
		return pod, at.String() + "."
	}
	return nil, ""
}

// finding takes a text that begins with a field of the definition.
func (d definition) finding(severity Severity, text string) Finding {
	field, _, _ := strings.Cut(text, " ")
	return Finding{d.path, d.contents.Line(d.written, strings.TrimSuffix(field, ":")), severity, text}
}

// Check reads files and folders. Its findings are in order of file and line.
func (c Checker) Check(paths []string) Result {
	var result Result
	var definitions []definition
	var load manifest.Load
	for _, r := range c.readAll(paths) {
		switch {
		case r.Ignored:
			result.add(Finding{File: r.Path, Severity: Note, Text: "is ignored: " + r.IgnoreReason})
			continue
		case r.Err != nil:
			result.add(Finding{File: r.Path, Severity: Error, Text: strings.TrimPrefix(filesource.DescribePathError(r.Path, r.Err).Error(), r.Path+": ")})
		default:
			definitions = append(definitions, c.checkFile(r, &load, &result)...)
		}
		result.Files++
	}
	checkTogether(definitions, &result)
	slices.SortStableFunc(result.Findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return result
}

func (r *Result) add(finding Finding) { r.Findings = append(r.Findings, finding) }

func (r *Result) addReview(d definition, review podspec.Findings) {
	for _, text := range review.Refusals {
		r.add(d.finding(Error, text))
	}
	for _, text := range review.Warnings {
		r.add(d.finding(Warning, text))
	}
}

func (c Checker) checkFile(r lastgood.Reading, load *manifest.Load, result *Result) (definitions []definition) {
	contents := manifest.Read(r.Data)
	for _, problem := range contents.Problems {
		result.add(Finding{r.Path, problem.Line, Error, problem.Text})
	}
	if err := load.Plus(contents.Load()).Check(); err != nil {
		result.add(Finding{File: r.Path, Severity: Error, Text: err.Error()})
		return nil
	}
	*load = load.Plus(contents.Load())
	for _, written := range contents.Pods {
		d := definition{path: r.Path, contents: contents, written: written}
		pod, err := staticpod.New(written, desired.SourceFile, c.NodeName)
		if err != nil {
			result.add(d.finding(Error, err.Error()))
			continue
		}
		d.pod = pod
		review := podspec.Review(d.pod)
		review.Refusals = append(review.Refusals, c.Refusals(d.pod)...)
		result.addReview(d, review)
		definitions = append(definitions, d)
	}
	for _, resource := range contents.Resources {
		d := definition{path: r.Path, contents: contents, written: resource.Object, resource: &resource}
		result.addReview(d, resource.Review(c.Refusals))
		definitions = append(definitions, d)
	}
	for _, ignored := range contents.Ignored {
		finding := Finding{r.Path, ignored.Line, Note, ignored.String()}
		if ignored.Missed {
			finding.Severity = Warning
		}
		result.add(finding)
	}
	for _, written := range contents.ConfigMaps {
		definitions = append(definitions, definition{path: r.Path, contents: contents, written: written, object: desired.FromConfigMap(written)})
	}
	for _, written := range contents.Secrets {
		definitions = append(definitions, definition{path: r.Path, contents: contents, written: written, object: desired.FromSecret(written)})
	}
	for _, written := range contents.RuntimeClasses {
		definitions = append(definitions, definition{path: r.Path, contents: contents, written: written, object: desired.FromRuntimeClass(written)})
	}
	return definitions
}

// readAll returns each file once, in the order of precedence that one directory would give them.
func (c Checker) readAll(paths []string) (readings []lastgood.Reading) {
	for _, path := range paths {
		if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
			readings = append(readings, readNamedFolder(path)...)
		} else {
			readings = append(readings, c.readNamed(path))
		}
	}
	slices.SortStableFunc(readings, func(a, b lastgood.Reading) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Path, b.Path))
	})
	return slices.CompactFunc(readings, func(a, b lastgood.Reading) bool { return a.Path == b.Path && a.Ignored == b.Ignored })
}

// readNamed takes a file of any name, and a pipe too.
func (c Checker) readNamed(path string) lastgood.Reading {
	r := lastgood.Reading{Name: "stdin", Path: "stdin"}
	source := c.Stdin
	if path != "-" {
		r = lastgood.Reading{Name: filepath.Base(path), Path: filepath.Clean(path)}
		file, err := os.Open(path)
		if err != nil {
			r.Err = err
			return r
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	r.Data, r.Err = io.ReadAll(io.LimitReader(source, manifest.MaxBytes+1))
	return r
}

func readNamedFolder(folder string) []lastgood.Reading {
	readings, err := filesource.ReadFolder(folder, folder, func(entry fs.DirEntry) (lastgood.Reading, bool) {
		r := lastgood.Reading{Name: entry.Name(), Path: filepath.Join(folder, entry.Name())}
		r.Data, r.Err = filesource.ReadSettled(r.Path)
		return r, true
	})
	if err != nil {
		return []lastgood.Reading{{Path: folder, Err: err}}
	}
	return readings
}
