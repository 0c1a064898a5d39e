package link

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tickbus/tickbus/distributor/internal/core"
	"github.com/tickbus/tickbus/internal/wire"
)

// Each exporter tells its importer of every node whose messages it can pass on,
// leaving out those that came from that importer. An importer that finds itself
// among them has closed a loop, and one that already has one of them would get its
// messages twice. The functions here need Links.mu.

const (
	maxRoutes = 1024
	maxPath   = 4096
)

func (ls *Links) place(feed string) string { return fmt.Sprintf("%q on %q", feed, ls.bus) }

// routes returns what an exporter can pass on.
func (l *link) routes() []wire.Route {
	own := l.place(l.feed)
	routes := []wire.Route{{Node: l.node(l.feed), Path: own}}
	for _, other := range l.links {
		if other.feed == l.feed && other.remote != l.remote {
			for _, r := range other.upstream {
				routes = append(routes, wire.Route{Node: r.Node, Path: r.Path + " -> " + own})
			}
		}
	}
	return routes
}

// accept takes an importer's new routes, if they leave the feed's mappings a tree.
func (l *link) accept(routes []wire.Route) error {
	if len(routes) == 0 || len(routes) > maxRoutes || slices.ContainsFunc(routes, func(r wire.Route) bool { return len(r.Path) > maxPath }) {
		return wire.Errorf(wire.Limit, "the feed would come from %d buses, or over too many hops; the limit is %d", len(routes), maxRoutes)
	}
	own := l.place(l.feed)
	for _, r := range routes {
		if r.Node == l.node(l.feed) {
			return wire.Errorf(wire.Invalid, "refused, since the mappings would form a loop: %s -> %s", r.Path, own)
		}
		if strings.Count(r.Path, `" -> "`) >= core.MaxHops {
			return wire.Errorf(wire.Limit, "refused, since messages would cross over %d links: %s -> %s", core.MaxHops, r.Path, own)
		}
		for _, other := range l.links {
			same := func(o wire.Route) bool { return o.Node == r.Node }
			if i := slices.IndexFunc(other.upstream, same); other != l && other.feed == l.feed && i >= 0 {
				return wire.Errorf(wire.Invalid, "refused, since the mappings would form a loop, and messages come twice: %s -> %s, and %s -> %s",
					other.upstream[i].Path, own, r.Path, own)
			}
		}
	}
	if !slices.Equal(l.upstream, routes) {
		l.upstream = routes
		l.tellExporters(l.feed)
	}
	return nil
}

func (ls *Links) tellExporters(feed string) {
	for _, l := range ls.links {
		if l.feed == feed && l.tellRoutes != nil {
			l.tellRoutes(l.routes())
		}
	}
}
