package jsonfeed

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/internal/mergepatch"
	"github.com/tickbus/tickbus/internal/message"
)

// Marshal returns the body that a Topic publishes for a value: what encoding/json
// writes, without its escapes for HTML, or no bytes for nil. Give text that is
// already JSON as a json.RawMessage. Errors wrap client.ErrInvalid or ErrLimit.
func Marshal(value any) ([]byte, error) {
	switch value.(type) {
	case nil:
		return nil, nil
	case []byte:
		return nil, message.Errorf(client.ErrInvalid, "a []byte would be published in base64; use json.RawMessage for text that is already JSON")
	}
	body, err := encode(value)
	if wrapped := (*json.MarshalerError)(nil); errors.As(err, &wrapped) {
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, message.Errorf(client.ErrInvalid, "the text of a %v is not JSON: %v", wrapped.Type, wrapped.Err)
		}
		if wrapped.Type == viewType {
			err = wrapped.Err
		}
	}
	if err != nil {
		return nil, message.Errorf(client.ErrInvalid, "the value does not encode: %v", err)
	}
	if err := mergepatch.Check("the value", body); err != nil {
		return nil, err
	}
	return body, nil
}

func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}
