package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"berth/internal/spelling"
	"berth/internal/yamltree"
)

const (
	maxConfigBytes  = 256 << 10
	maxConfigValues = 20_000
	// maxConfigText is with aliases expanded.
	maxConfigText = 1 << 20
	// maxProblems keeps an error readable.
	maxProblems = 10
)

// configFile is a configuration file in which every key is known, and every value has its flag's type.
type configFile struct {
	path     string
	settings []setting
	// ignored are the keys of another program's format that have no effect.
	ignored []string
}

// readConfig reads the file that --config names, if the command has that flag.
func (p Program) readConfig(flags *pflag.FlagSet) (configFile, error) {
	path, _ := flags.GetString(configFlag)
	if path == "" {
		return configFile{}, nil
	}
	data, err := readLimited(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !flags.Changed(configFlag):
		return configFile{}, nil
	case errors.Is(err, fs.ErrPermission):
		return configFile{}, fmt.Errorf("cannot read the configuration: %w; use sudo, or --config= to read none", err)
	case err != nil:
		return configFile{}, fmt.Errorf("cannot read the configuration: %w", err)
	}
	text, err := yamltree.Parse(data, yamltree.Limits{Values: maxConfigValues, Bytes: maxConfigText, Items: maxItems})
	if err != nil {
		return configFile{}, fmt.Errorf("%s: %w", path, err)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return configFile{}, fmt.Errorf("resolving the configuration's folder: %w", err)
	}
	r := configReader{configFile: configFile{path: path}, folder: folder, keys: p.keys(), firstLine: map[string]int{}}
	for _, document := range text.Documents {
		if p.Translate != nil {
			keys, ignored, err := p.Translate(document)
			if err != nil {
				r.fail(document.Line, err.Error())
				continue
			}
			document, r.ignored = keys, append(r.ignored, ignored...)
		}
		r.document(document)
	}
	return r.configFile, errors.Join(r.problems...)
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if len(data) > maxConfigBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB; check that it is the right file", path, maxConfigBytes>>10)
	}
	if err != nil {
		return data, fmt.Errorf("reading the configuration: %w", err)
	}
	return data, nil
}

type configReader struct {
	configFile
	folder    string
	keys      *pflag.FlagSet
	firstLine map[string]int
	problems  []error
}

func (r *configReader) fail(line int, text string) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, fmt.Errorf("%s: line %d: %s", r.path, line, text))
	}
}

func (r *configReader) document(node *yaml.Node) {
	if node.Kind != yaml.MappingNode {
		r.fail(node.Line, "expected keys, found "+yamltree.Describe(node)+"; write each setting as key: value, with a space")
		return
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if len(r.problems) == maxProblems {
			return
		}
		key := pair[0]
		// The rest of a value after a comma, as in {key: hunter,2}, arrives as a key.
		if strayText := node.Style&yaml.FlowStyle != 0 && pair[1].Value == "" && yamltree.IsNull(pair[1]); strayText || !spelling.IsName(key.Value) {
			r.fail(key.Line, "this is not a key; write each setting as key: value, with a space")
		} else if err := r.entry(key, yamltree.FollowAlias(pair[1])); err != nil {
			r.fail(key.Line, key.Value+": "+err.Error())
		}
	}
}

func (r *configReader) entry(key, value *yaml.Node) error {
	flag, err := r.flagOf(key.Value)
	if err != nil {
		return err
	}
	if line, repeated := r.firstLine[flag.Name]; repeated {
		return fmt.Errorf("is already set on line %d; remove one", line)
	}
	r.firstLine[flag.Name] = key.Line
	// This is what is left of a list whose items are all commented out.
	if yamltree.IsNull(value) {
		return nil
	}
	s := setting{flag: flag.Name, key: key.Value, line: key.Line}
	if err := s.read(flag, value, r.folder); err != nil {
		return err
	}
	r.settings = append(r.settings, s)
	return s.store(flag)
}

// fold makes max-pods, max_pods, maxPods and --max-pods the same.
func fold(key string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key))
}

func (r *configReader) flagOf(key string) (*pflag.Flag, error) {
	byKey := map[string]*pflag.Flag{}
	var known []string
	r.keys.VisitAll(func(flag *pflag.Flag) {
		for _, name := range append([]string{flag.Name}, Aliases(flag)...) {
			byKey[fold(name)], known = flag, append(known, fold(name))
		}
	})
	if flag := byKey[fold(key)]; flag != nil {
		return flag, nil
	}
	if flag := byKey[spelling.Nearest(fold(key), known)]; flag != nil {
		return nil, fmt.Errorf("unknown key; did you mean %q?", flag.Name)
	}
	return nil, errors.New("unknown key; the keys are the names of the flags")
}

// fill sets the flags that the command line has not. They do not count as changed.
func (f configFile) fill(flags *pflag.FlagSet) error {
	for _, s := range f.used(flags) {
		if err := s.store(flags.Lookup(s.flag)); err != nil {
			return fmt.Errorf("%s: line %d: %s: %w", f.path, s.line, s.key, err)
		}
	}
	return nil
}

func (f configFile) used(flags *pflag.FlagSet) []setting {
	return slices.DeleteFunc(slices.Clone(f.settings), func(s setting) bool { return flags.Lookup(s.flag) == nil || flags.Changed(s.flag) })
}

// cite adds to an error where the flags that it names were set.
func (f configFile) cite(flags *pflag.FlagSet, err error) error {
	if err == nil {
		return nil
	}
	named := regexp.MustCompile(`--[a-z0-9-]+`).FindAllString(err.Error(), -1)
	for _, s := range f.used(flags) {
		if slices.Contains(named, "--"+s.flag) {
			err = fmt.Errorf("%w\n%s: line %d: %s is set here", err, f.path, s.line, s.key)
		}
	}
	return err
}
