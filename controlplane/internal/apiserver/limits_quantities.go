package apiserver

import (
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"berth/internal/api/quantity"
	"berth/internal/yamltree"
)

// holdsQuantities goes by a field's name, as a patch has no type. A test compares the names with the served types.
func holdsQuantities(field string) bool {
	switch field {
	case "limits", "requests", "overhead", "capacity", "allocatable", "allocatedResources", "sizeLimit", "divisor", "nodeAllocatableResourceClaimStatuses":
		return true
	case "metrics", "currentMetrics", "tolerance", "usage", "hard", "used":
		return true
	}
	return false
}

// checkQuantities finds one that the library would take minutes to parse.
func checkQuantities(document *yaml.Node, isJSONPatch bool) error {
	if !isJSONPatch {
		return findOversized(document, "")
	}
	moves := slices.ContainsFunc(document.Content, func(operation *yaml.Node) bool { return member(operation, "from") != "" })
	for _, operation := range document.Content {
		from := member(operation, "from")
		to := member(operation, "path")
		field := quantitiesOnPath(to)
		if from != "" && field != "" && quantitiesOnPath(from) == "" {
			return yamltree.Problem{Line: operation.Line, Text: field + ": only a quantity can be moved or copied here; use add with the value"}
		}
		// Anywhere else, one of its keys could name a quantity.
		if holdsFreeText(path.Base(from)) && !holdsFreeText(path.Base(to)) {
			return yamltree.Problem{Line: operation.Line, Text: path.Base(from) + ": can be moved or copied only to labels, annotations, data or a selector; use add with the value"}
		}
		if field == "" && moves {
			field = "a value that the patch may move"
		}
		if err := findOversized(operation, field); err != nil {
			return err
		}
	}
	return nil
}

func member(object *yaml.Node, key string) (value string) {
	for pair := range slices.Chunk(object.Content, 2) {
		if len(pair) == 2 && pair[0].Value == key {
			value = pair[1].Value
		}
	}
	return value
}

// isEncoded holds for a text that the library sees only once it has undone its base64.
func isEncoded(node *yaml.Node) bool { return yamltree.FollowAlias(node).Tag == "!!binary" }

func quantitiesOnPath(pointer string) (field string) {
	for name := range strings.SplitSeq(pointer, "/") {
		if holdsFreeText(name) {
			break
		}
		if holdsQuantities(name) {
			return name
		}
	}
	return ""
}

// findOversized takes the field of quantities that the node lies in, if any.
func findOversized(node *yaml.Node, field string) error {
	node = yamltree.FollowAlias(node)
	if field != "" && (isEncoded(node) || quantity.Oversized(node.Value)) {
		return yamltree.Problem{Line: node.Line, Text: field + ": " + quantity.Remedy}
	}
	for i, child := range node.Content {
		within := field
		if node.Kind == yaml.MappingNode {
			key := yamltree.FollowAlias(node.Content[i&^1]).Value
			if i%2 == 0 && isEncoded(child) {
				return yamltree.Problem{Line: child.Line, Text: "a key is tagged !!binary; write it as text"}
			}
			if i%2 == 0 || field == "" && holdsFreeText(key) {
				continue
			}
			if holdsQuantities(key) {
				within = key
			}
		}
		if err := findOversized(child, within); err != nil {
			return err
		}
	}
	return nil
}

// holdsFreeText is true of the maps whose keys a user chooses.
func holdsFreeText(field string) bool {
	return slices.Contains([]string{"data", "stringData", "binaryData", "labels", "annotations", "selector", "matchLabels", "nodeSelector", "openAPIV3Schema"}, field)
}
