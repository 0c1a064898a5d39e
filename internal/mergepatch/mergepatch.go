// Package mergepatch folds JSON merge patches (RFC 7386) into a document.
// Numbers keep their text, so no price passes through a float.
package mergepatch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Folder is the json codec's folder.
type Folder struct{}

// Fold appends to dst the result of applying each delta in turn to image.
// Members come out sorted by name.
func (Folder) Fold(dst, image []byte, deltas [][]byte) ([]byte, error) {
	doc, err := decode(image)
	if err != nil {
		return dst, fmt.Errorf("the image is not JSON: %w", err)
	}
	for _, delta := range deltas {
		patch, err := decode(delta)
		if err != nil {
			return dst, fmt.Errorf("a delta is not JSON: %w", err)
		}
		doc = merge(doc, patch)
	}
	out := bytes.NewBuffer(dst)
	enc := json.NewEncoder(out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(doc); err != nil {
		return dst, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

func decode(text []byte) (value any, err error) {
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		return nil, err
	}
	if _, err := dec.Token(); err != io.EOF {
		return nil, errors.New("text follows the value")
	}
	return value, nil
}

func merge(target, patch any) any {
	changes, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	object, ok := target.(map[string]any)
	if !ok {
		object = map[string]any{}
	}
	for name, change := range changes {
		if change == nil {
			delete(object, name)
		} else {
			object[name] = merge(object[name], change)
		}
	}
	return object
}
