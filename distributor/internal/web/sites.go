package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tickbus/tickbus/internal/wire"
)

// Sites says which web pages may use the listener. Any page that a user opens
// can send requests to loopback, or point a name of its own there.
type Sites struct {
	// Hosts are the listener's names, beside localhost and IP addresses.
	Hosts []string
	// Origins are other sites, such as https://desk.example.com, whose pages may use it.
	Origins []string
}

// CheckHost refuses a Host header that is not one of the listener's names.
func (s Sites) CheckHost(header string) error {
	host := strings.TrimSuffix((&url.URL{Host: header}).Hostname(), ".")
	if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") && !containsFold(s.Hosts, host) {
		return wire.Errorf(wire.Denied, "access denied: this bus does not answer to the name %.255q; allow it with --http-host", host)
	}
	return nil
}

func (s Sites) check(r *http.Request) error {
	if err := s.CheckHost(r.Host); err != nil {
		return err
	}
	origin, own := r.Header.Get("Origin"), "http://"+r.Host
	if r.TLS != nil {
		own = "https://" + r.Host
	}
	if origin != "" && !strings.EqualFold(origin, own) && !containsFold(s.Origins, origin) {
		return wire.Errorf(wire.Denied, "access denied: pages from %.255q may not use this bus; allow them with --http-origin", origin)
	}
	// A browser sends no Origin for an image or a script, but does send its client certificate.
	site, data := r.Header.Get("Sec-Fetch-Site"), strings.HasPrefix(r.URL.Path, "/api/") || r.URL.Path == "/metrics"
	if origin == "" && data && (site == "cross-site" || site == "same-site") {
		return wire.Errorf(wire.Denied, "access denied: another site's page may not load or link to %.255q; open the address yourself", r.URL.Path)
	}
	return nil
}

func containsFold(list []string, text string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, text) })
}
