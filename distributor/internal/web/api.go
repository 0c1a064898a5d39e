package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor/internal/access"
	"github.com/tickbus/tickbus/internal/explain"
	"github.com/tickbus/tickbus/internal/wire"
)

// call is one request of the JSON API.
type call struct {
	*http.Request
	ctx    context.Context
	server *Server
	id     access.Identity
	bus    *client.Bus
}

func (s *Server) addAPI() {
	s.handle("GET /api/v1/me", (*call).me)
	s.handle("GET /api/v1/status", func(c *call) (any, error) { return c.bus.Status(c.ctx, c.FormValue("feed")) })
	s.handle("GET /api/v1/topics", (*call).topics)
	s.handle("GET /api/v1/topic", func(c *call) (any, error) {
		return explain.Topic(c.ctx, c.bus, c.FormValue("feed"), c.FormValue("topic"))
	})
	s.addQueues()
	s.handle("POST /api/v1/last-values/delete", (*call).deleteLastValues)
	s.handle("GET /api/v1/credentials", (*call).credentials)
	s.mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, wire.Errorf(wire.Unsupported, "the API has no %.16s %.255q", r.Method, r.URL.Path))
	})
}

func (s *Server) handle(route string, answer func(*call) (any, error)) {
	s.handleAs(route, answer, func(w http.ResponseWriter, _ *http.Request, result any) { writeJSON(w, http.StatusOK, result) })
}

// handleAs keeps a request's place while it writes, since the result is in memory until then.
func (s *Server) handleAs(route string, answer func(*call) (any, error), write func(http.ResponseWriter, *http.Request, any)) {
	s.mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		id, err := s.authenticate(r, "", bearer(r))
		if err == nil {
			err = s.places.take(id.String())
		}
		if err != nil {
			writeError(w, err)
			return
		}
		defer s.places.release(id.String())
		if result, err := s.run(r, id, answer); err != nil {
			writeError(w, err)
		} else {
			write(w, r, result)
		}
	})
}

func (s *Server) run(r *http.Request, id access.Identity, answer func(*call) (any, error)) (_ any, err error) {
	// Left to itself, FormValue drops a bad parameter, and so would answer another question.
	if r.Form, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, wire.Errorf(wire.Invalid, "the request's parameters: %v", err)
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	bus, closeBus, err := s.connect(r, id, "monitor", "http", func(error) {})
	if err != nil {
		return nil, err
	}
	defer closeBus()
	return answer(&call{r, ctx, s, id, bus})
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // only a client that has gone makes it fail
}

func writeError(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch _, unknown := errors.AsType[unauthenticated](err); {
	case unknown:
		w.Header().Set("WWW-Authenticate", "Bearer")
		status = http.StatusUnauthorized
	case errors.Is(err, client.ErrDenied):
		status = http.StatusForbidden
	case errors.Is(err, client.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, wire.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, client.ErrLimit):
		status = http.StatusTooManyRequests
	case wire.ErrorOf(err).Code == wire.Unavailable:
		status = http.StatusServiceUnavailable
	case errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	}
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

// number returns a parameter that may be left out.
func (c *call) number(name string, preset, most uint64) (uint64, error) {
	text := c.FormValue(name)
	if text == "" {
		return preset, nil
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n > most {
		return 0, wire.Errorf(wire.Invalid, "%s=%.32q: it must be a whole number up to %d", name, text, most)
	}
	return n, nil
}

func (c *call) body(into any) error {
	decoder := json.NewDecoder(c.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return wrongType(cmp.Or(wrong.Field, "body"), wrong.Value)
	} else if err != nil {
		return wire.Errorf(wire.Invalid, "the request's body: %v", err)
	}
	return nil
}

func wrongType(field, found string) error {
	return wire.Errorf(wire.Invalid, "%q cannot be a JSON %.32s", field, found)
}

// admin guards each change. It is never open to an anonymous client.
func (c *call) admin(feed string) error {
	if !c.server.Policy().AllowsMonitorAdmin(c.id, feed) {
		return lacksAdmin(c.id, feed)
	}
	return nil
}

func lacksAdmin(id access.Identity, on string) error {
	return wire.Errorf(wire.Denied, "access denied: this needs the admin right on %q, which %v lacks; see 'tickbus token create --admin'", on, id)
}

func (c *call) me() (any, error) {
	return map[string]any{"identity": c.id.String(), "admin": c.adminOfAll()}, nil
}

func (c *call) deleteLastValues() (any, error) {
	var req struct {
		Feed     string   `json:"feed"`
		Patterns []string `json:"patterns"`
	}
	if err := c.body(&req); err != nil {
		return nil, err
	}
	if err := c.admin(req.Feed); err != nil {
		return nil, err
	}
	count, err := c.bus.DeleteLastValues(c.ctx, req.Feed, req.Patterns...)
	return map[string]int{"deleted": count}, err
}

// Account is one holder of rights, with no secret.
type Account struct {
	Kind       string              `json:"kind"` // "token", "application", "user" or "group"
	Name       string              `json:"name"`
	Token      string              `json:"token_id,omitempty"`
	Created    string              `json:"created,omitempty"`
	Rights     map[string][]string `json:"rights"`
	StreamOnly bool                `json:"stream_only,omitempty"`
	Names      []string            `json:"certificate_names,omitempty"`
}

// adminOfAll asks about names that nobody would grant on purpose, of one level and of two.
func (c *call) adminOfAll() bool {
	return access.Everywhere(func(feed string) bool { return c.admin(feed) == nil })
}

func (c *call) credentials() (any, error) {
	if !c.adminOfAll() {
		return nil, lacksAdmin(c.id, "*")
	}
	accounts, err := c.server.Accounts()
	return map[string]any{"accounts": append([]Account{}, accounts...)}, err
}
