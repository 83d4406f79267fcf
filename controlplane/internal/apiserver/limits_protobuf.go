package apiserver

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/quantity"
	"berth/internal/yamltree"
)

const (
	protobufMagic = "k8s\x00"
	// maxWireDepth allows for the wrappers that protobuf has and JSON lacks.
	maxWireDepth = 2 * yamltree.MaxDepth
)

// wireMessage has the fields of a type that hold more than a scalar. The wire format alone cannot tell a message from text.
type wireMessage map[protowire.Number]wireField

type wireField struct {
	name                     string
	isCollection, isQuantity bool
	inner                    wireMessage
}

// wireKinds are the messages of the served kinds.
type wireKinds map[schema.GroupVersionKind]wireMessage

func newWireKinds(scheme *runtime.Scheme) wireKinds {
	kinds := wireKinds{}
	known := map[reflect.Type]wireMessage{}
	for kind, goType := range scheme.AllKnownTypes() {
		kinds[kind] = describeMessage(goType, known)
	}
	return kinds
}

func describeMessage(goType reflect.Type, known map[reflect.Type]wireMessage) wireMessage {
	if known[goType] != nil {
		return known[goType]
	}
	message := wireMessage{}
	known[goType] = message
	for member := range goType.Fields() {
		// A tag reads "bytes,2,rep,name=containers".
		_, tag, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
		tag, _, _ = strings.Cut(tag, ",")
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if number, err := strconv.Atoi(tag); err == nil {
			if field := describeField(member.Type, name, known); field.isCollection || field.isQuantity || field.inner != nil {
				message[protowire.Number(number)] = field
			}
		}
	}
	return message
}

func describeField(goType reflect.Type, name string, known map[reflect.Type]wireMessage) (field wireField) {
	switch kind := goType.Kind(); {
	case goType == reflect.TypeFor[resource.Quantity]():
		field.inner = wireMessage{1: {name: name, isQuantity: true}}
	case kind == reflect.Struct:
		field.inner = describeMessage(goType, known)
	case kind == reflect.Map:
		field.isCollection = true
		field.inner = wireMessage{2: describeField(goType.Elem(), name, known)}
	case kind == reflect.Pointer:
		field = describeField(goType.Elem(), name, known)
	case kind == reflect.Slice && goType.Elem().Kind() != reflect.Uint8:
		field = describeField(goType.Elem(), name, known)
		field.isCollection = true
	}
	field.name = name
	return field
}

// check walks the wire format, in which two bytes can stand for a struct of hundreds. The library refuses what is of no served kind.
func (k wireKinds) check(body []byte, values int) error {
	var envelope runtime.Unknown
	wrapped, hasMagic := bytes.CutPrefix(body, []byte(protobufMagic))
	if !hasMagic || envelope.Unmarshal(wrapped) != nil {
		return nil
	}
	kind := envelope.GroupVersionKind()
	if kind.Kind == "" || kind.Version == "" {
		return badBody(errors.New("its protobuf envelope lacks the kind or the apiVersion; set both"))
	}
	walk := wireWalk{limit: values}
	return walk.message(envelope.Raw, k[kind], 0)
}

// wireWalk counts only the items of lists and maps, as protobuf also spells out the fields that are empty.
type wireWalk struct{ items, limit int }

func (w *wireWalk) message(data []byte, fields wireMessage, depth int) error {
	// A CustomResourceDefinition's schema holds schemas.
	if depth > maxWireDepth {
		return tooMuch(fmt.Errorf("nested deeper than the limit of %d levels; flatten it", yamltree.MaxDepth))
	}
	lengths := map[protowire.Number]int{}
	for len(data) > 0 && len(fields) > 0 {
		number, encoding, size := protowire.ConsumeField(data)
		if size < 0 {
			return badBody(fmt.Errorf("not valid protobuf: %w", protowire.ParseError(size)))
		}
		var content []byte
		if _, _, tagSize := protowire.ConsumeTag(data); encoding == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(data[tagSize:])
		}
		data = data[size:]
		field := fields[number]
		if field.isCollection {
			lengths[number]++
			w.items++
		}
		switch {
		case lengths[number] > maxItems:
			return tooMuch(fmt.Errorf("%s: has more than the limit of %d items; shorten it", field.name, maxItems))
		case w.items > w.limit:
			return tooMuch(fmt.Errorf("%s: more than the limit of %d values; split it", field.name, w.limit))
		case field.isQuantity && quantity.Oversized(string(content)):
			return badBody(errors.New(field.name + ": " + quantity.Remedy))
		}
		if err := w.message(content, field.inner, depth+1); err != nil {
			return err
		}
	}
	return nil
}
