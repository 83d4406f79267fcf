package manifest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/yamltree"
)

type entry struct {
	key, value *yaml.Node
}

// entries lists a mapping's keys with merges (<<) applied. A key written out wins over a merged one.
func (d *decoder) entries(node *yaml.Node, at *field.Path) []entry {
	var entries []entry
	var merged []*yaml.Node
	firstLine := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := yamltree.FollowAlias(node.Content[i])
		value := node.Content[i+1]
		line, repeated := firstLine[key.Value]
		switch {
		case d.aborted:
			return nil
		case key.Kind != yaml.ScalarNode:
			d.fail(key, at, "has "+yamltree.Describe(key)+" as a key; is a template such as {{ name }} left unfilled?")
		case key.ShortTag() == "!!merge" && yamltree.FollowAlias(value).Kind == yaml.SequenceNode:
			merged = append(merged, yamltree.FollowAlias(value).Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case repeated:
			d.fail(key, at.Child(key.Value), fmt.Sprintf("is already set on line %d; remove one, or put --- between two objects", line))
		default:
			firstLine[key.Value] = key.Line
			entries = append(entries, entry{key, value})
		}
	}
	for _, source := range merged {
		source = yamltree.FollowAlias(source)
		if source.Kind != yaml.MappingNode {
			d.fail(source, at, "<< can merge only objects, found "+yamltree.Describe(source))
			continue
		}
		for _, entry := range d.entries(source, at) {
			if _, overridden := firstLine[entry.key.Value]; !overridden {
				firstLine[entry.key.Value] = entry.key.Line
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// mapKeyPath cuts a key at its colon. With the space missing after that, it holds its value too, which must not be quoted.
func mapKeyPath(at *field.Path, key *yaml.Node) *field.Path {
	shown, _, _ := strings.Cut(key.Value, ":")
	return at.Key(shown)
}
