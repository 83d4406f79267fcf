package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"berth/internal/yamltree"
)

// maxItems bounds a list or a map.
const maxItems = 1000

// setting is one key of the configuration file. No error about it quotes its value, which may be a secret.
type setting struct {
	flag string
	// key is as it was written.
	key  string
	line int
	// values are as the command line would have them.
	values []string
}

func (s *setting) read(flag *pflag.Flag, node *yaml.Node, folder string) error {
	_, isList := flag.Value.(pflag.SliceValue)
	separator := cmp.Or(flag.Annotations[pairsMark]...)
	if node.Kind != yaml.ScalarNode && !isList && separator == "" {
		return fmt.Errorf("expected one value, found %s", yamltree.Describe(node))
	}
	for _, item := range itemsOf(node) {
		item = yamltree.FollowAlias(item)
		if item.Kind == yaml.MappingNode && separator != "" {
			if err := s.addPairs(item, separator); err != nil {
				return err
			}
		} else if err := s.add("", item); err != nil {
			return err
		}
	}
	if node.Kind == yaml.ScalarNode && flag.Value.Type() == "stringSlice" {
		s.values = strings.FieldsFunc(node.Value, func(r rune) bool { return r == ',' })
	}
	for i, value := range s.values {
		var err error
		s.values[i], err = normalize(flag, strings.TrimSpace(value), folder)
		if err != nil {
			return err
		}
	}
	return nil
}

// itemsOf lets one value stand for a list of one.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func (s *setting) addPairs(node *yaml.Node, separator string) error {
	firstLine := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if line, repeated := firstLine[key.Value]; repeated {
			return fmt.Errorf("the key on line %d is already set on line %d; remove one", key.Line, line)
		}
		firstLine[key.Value] = key.Line
		for _, item := range itemsOf(yamltree.FollowAlias(pair[1])) {
			if err := s.add(key.Value+separator, yamltree.FollowAlias(item)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *setting) add(prefix string, node *yaml.Node) error {
	switch {
	case node.Kind != yaml.ScalarNode, yamltree.IsNull(node):
		return fmt.Errorf("expected text on line %d, found %s; write each item as the flag takes it", node.Line, yamltree.Describe(node))
	case node.Style&yaml.TaggedStyle != 0 && node.ShortTag() != "!!str":
		return errors.New("starts with !, which YAML reads as a tag; put it in quotes")
	case len(s.values) == maxItems:
		return fmt.Errorf("has more than the limit of %d items", maxItems)
	}
	s.values = append(s.values, prefix+node.Value)
	return nil
}

// normalize turns what people write in a file into what the flag takes.
func normalize(flag *pflag.Flag, value, folder string) (string, error) {
	switch lower := strings.ToLower(value); {
	case slices.Contains(flag.Annotations[choicesMark], lower):
		return lower, nil
	case flag.Value.Type() == "bool":
		return cmp.Or(map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[lower], lower), nil
	case !isPath(flag) || value == "" || filepath.IsAbs(value):
		return value, nil
	case strings.HasPrefix(value, "~"), strings.HasPrefix(value, "$"):
		return "", errors.New("no shell expands ~ or $ here; write the full path")
	}
	return filepath.Join(folder, value), nil
}

func (s setting) store(flag *pflag.Flag) (err error) {
	if list, isList := flag.Value.(pflag.SliceValue); isList {
		err = list.Replace(s.values)
	} else if joined := strings.Join(s.values, ","); joined != "" || flag.Value.Type() != "stringToString" {
		err = flag.Value.Set(joined)
	}
	if err != nil {
		return errors.New("expected " + expectation(flag))
	}
	return nil
}

func expectation(flag *pflag.Flag) string {
	if choices := flag.Annotations[choicesMark]; len(choices) > 0 {
		return "one of " + strings.Join(choices, ", ")
	}
	kind, _ := pflag.UnquoteUsage(flag)
	switch flag.Value.Type() {
	case "bool":
		return "true or false"
	case "stringToString":
		return "a map, or " + kind
	case "duration":
		kind = "duration with a unit"
	case "int", "int64":
		kind = "whole number"
	case "uint16":
		kind = "number from 0 to 65535"
	case "float64":
		kind = "number"
	default:
		kind = "valid " + kind
	}
	if flag.DefValue == "" {
		return "a " + kind
	}
	return fmt.Sprintf("a %s, such as %s", kind, flag.DefValue)
}
