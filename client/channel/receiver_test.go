package channel_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client/channel"
)

// twoBatches returns a channel that holds "synced" and then "A=1".
func (s *site) twoBatches() *channel.Channel {
	c := s.declare("c", allOf("X"))
	s.await(c, func(i *channel.Info) bool { return i.Backlog == 1 })
	s.check(s.topic("X", "A").Image([]byte("1")))
	s.await(c, func(i *channel.Info) bool { return i.Backlog == 2 })
	return c
}

func TestAnEndpointGetsEachBatchUntilItTakesIt(t *testing.T) {
	s := newSite(t)
	var mu sync.Mutex
	var posts, keys []string
	statuses := []int{503, 302, 200, 400, 204}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		posts = append(posts, fmt.Sprintf("%s %s %s %s", r.Method, r.Header.Get("Tickbus-Offset"), r.Header.Get("Key"), must(io.ReadAll(r.Body))))
		keys = append(keys, r.Header.Get("Idempotency-Key"))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(statuses[len(posts)-1])
	}))
	s.deliver(s.twoBatches(), "A=1", &channel.Endpoint{URL: server.URL, Header: http.Header{"Key": {"k"}}})
	server.Close()
	const first, second = "POST 1 k synced\n", "POST 2 k A=1\n"
	if !slices.Equal(posts, []string{first, first, first, second, second}) || len(slices.Compact(keys)) != 2 {
		t.Fatalf("got %q with the keys %q", posts, keys)
	}
}

func TestProgramsGetEachBatchUntilTheyTakeIt(t *testing.T) {
	// Each fails once by saying so, and once by hanging.
	const fail = `if mkdir "$0.1"; then echo no; exit 3; elif mkdir "$0.2"; then sleep 60; fi; `
	for name, receiver := range map[string]func(out string) channel.Receiver{
		"command": func(out string) channel.Receiver {
			return &channel.Command{Args: []string{"sh", "-c", fail + `cat >> "$0"`, out}}
		},
		"pipe": func(out string) channel.Receiver {
			return &channel.Pipe{Args: []string{"sh", "-c", fail + `while read -r line; do if [ -n "$line" ]; then echo "$line" >> "$0"; else echo ok; fi; done`, out}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, out := newSite(t), filepath.Join(t.TempDir(), "out")
			to, tries := receiver(out), 0
			s.deliver(s.twoBatches(), "A=1", channel.ReceiverFunc(func(ctx context.Context, b *channel.Batch) error {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				if tries++; tries == 2 {
					go func() {
						for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
							if _, err := os.Stat(out + ".2"); err == nil {
								cancel()
							}
						}
					}()
				}
				return to.Receive(ctx, b)
			}))
			if closer, ok := to.(io.Closer); ok {
				s.check(closer.Close())
			}
			if got := string(must(os.ReadFile(out))); got != "synced\nA=1\n" || tries != 4 {
				t.Fatalf("got %q in %d tries", got, tries)
			}
		})
	}
}

func TestStoppingLeavesTheBatchForTheNextDelivery(t *testing.T) {
	s := newSite(t)
	c := s.twoBatches()
	s.expect(c.Deliver(s.ctx, &channel.Endpoint{URL: "nowhere"}, eagerly), channel.ErrStop)
	s.gives(c, "synced,A=1")
}

func TestAPipesSpareOKCommitsNothing(t *testing.T) {
	t.Parallel()
	flag, batch := filepath.Join(t.TempDir(), "flag"), &channel.Batch{Text: []byte("A=1\n")}
	const script = `read a; read b; echo ok; until [ -e "$0" ]; do sleep 0.01; done; echo ok; rm "$0"; sleep 60`
	pipe := &channel.Pipe{Args: []string{"sh", "-c", script, flag}}
	if err := errors.Join(pipe.Receive(t.Context(), batch), os.WriteFile(flag, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for err := error(nil); err == nil; time.Sleep(time.Millisecond) {
		_, err = os.Stat(flag)
	}
	if err := errors.Join(pipe.Receive(t.Context(), batch), pipe.Close()); err == nil || !strings.Contains(err.Error(), "more than one line") {
		t.Fatalf("a batch that the program never read ended with %v", err)
	}
}
