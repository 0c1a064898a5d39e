package channel

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
)

// Endpoint is a Receiver that posts each batch's text. A status of 2xx commits it.
// A redirect is a failure, since following one can drop the body.
type Endpoint struct {
	URL string
	// Header adds to, or replaces, Content-Type, Idempotency-Key (the batch's ID),
	// Tickbus-Channel (percent-encoded) and Tickbus-Offset.
	Header http.Header
	// Client is http.DefaultClient if it is nil.
	Client *http.Client
}

// Receive implements Receiver.
func (e *Endpoint) Receive(ctx context.Context, b *Batch) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL, bytes.NewReader(b.Text))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return fmt.Errorf("%w: the URL must be like http://HOST:PORT/PATH or https://HOST/PATH", ErrStop) // it may hold a password
	}
	request.Header = http.Header{
		"Content-Type": {"text/plain; charset=utf-8"}, "Idempotency-Key": {b.ID},
		"Tickbus-Channel": {url.PathEscape(b.Channel)}, "Tickbus-Offset": {strconv.FormatUint(b.Offset, 10)},
	}
	maps.Copy(request.Header, e.Header)
	client := *cmp.Or(e.Client, http.DefaultClient)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status is the answer
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the endpoint answered with status %d: %.200q", response.StatusCode, bytes.TrimSpace(body))
	}
	return nil
}
