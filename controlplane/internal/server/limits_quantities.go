package server

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"berth/internal/quantity"
	"berth/internal/yamltree"
)

// holdsQuantities goes by a field's name, as a patch has no type. A test compares the names with the served types.
func holdsQuantities(field string) bool {
	switch field {
	case "limits", "requests", "overhead", "capacity", "allocatable", "allocatedResources", "sizeLimit", "divisor", "nodeAllocatableResourceClaimStatuses":
		return true
	}
	return false
}

// checkQuantities finds one that the library would take minutes to parse.
func checkQuantities(document *yaml.Node, isJSONPatch bool) error {
	if !isJSONPatch {
		return findOversized(document, "")
	}
	for _, operation := range document.Content {
		field := ""
		for pair := range slices.Chunk(operation.Content, 2) {
			if len(pair) == 2 && pair[0].Value == "path" {
				field = quantitiesOnPath(pair[1].Value)
			}
		}
		if err := findOversized(operation, field); err != nil {
			return err
		}
	}
	return nil
}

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
	if field != "" && quantity.Oversized(node.Value) {
		return yamltree.Problem{Line: node.Line, Text: field + ": " + quantity.Remedy}
	}
	for i, child := range node.Content {
		within := field
		if node.Kind == yaml.MappingNode {
			key := yamltree.FollowAlias(node.Content[i&^1]).Value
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
	return slices.Contains([]string{"data", "stringData", "binaryData", "labels", "annotations"}, field)
}
