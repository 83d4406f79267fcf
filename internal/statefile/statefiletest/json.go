package statefiletest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// place is one value of a JSON text, which may hold others.
type place struct {
	path       string
	start, end int
	isLeaf     bool
}

// placesOf lists the values of a text up to its first mistake.
func placesOf(text []byte) (places []place) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	var visit func(path string) error
	visit = func(path string) error {
		start := len(text) - len(bytes.TrimLeft(text[decoder.InputOffset():], " \t\r\n,:"))
		opening, err := decoder.Token()
		_, isCollection := opening.(json.Delim)
		count := 0
		for ; err == nil && isCollection && decoder.More(); count++ {
			key := json.Token(count)
			if opening == json.Delim('{') {
				key, _ = decoder.Token()
			}
			err = visit(fmt.Sprint(path, "/", key))
		}
		if err == nil && isCollection {
			_, err = decoder.Token()
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", path, err)
		}
		places = append(places, place{path, start, int(decoder.InputOffset()), !isCollection})
		return nil
	}
	_ = visit("")
	return places
}

// Lost lists the paths of the values in one JSON text that the other lacks or has changed. The other may have more.
func Lost(from, in []byte) (paths []string) {
	kept := map[string][]byte{}
	for _, p := range placesOf(in) {
		kept[p.path] = in[p.start:p.end]
	}
	for _, p := range placesOf(from) {
		if value := from[p.start:p.end]; p.isLeaf && string(value) != "null" && !bytes.Equal(kept[p.path], value) {
			paths = append(paths, p.path)
		}
	}
	return paths
}

// damaged returns copies of a JSON text that are still JSON, each with one value emptied. Changing bytes at random seldom gives these.
func damaged(text []byte) (copies [][]byte) {
	for _, p := range placesOf(text) {
		empty := map[byte]string{'{': "{}", '[': "[]", '"': `""`, 't': "false", 'f': "true"}[text[p.start]]
		for _, value := range []string{"null", cmp.Or(empty, "-1")} {
			copies = append(copies, slices.Concat(text[:p.start], []byte(value), text[p.end:]))
		}
	}
	return copies
}
