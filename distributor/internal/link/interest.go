package link

import (
	"github.com/tickbus/tickbus/internal/pattern"
)

// interest is all that is wanted downstream of a link. The zero value is nothing.
type interest struct {
	wants  map[uint64]pattern.Set
	counts map[string]int // by pattern
	names  map[string]bool
	wild   map[string]pattern.Pattern
}

// add returns the patterns that nobody wanted before.
func (in *interest) add(id uint64, patterns []string) (added []string, err error) {
	set, err := pattern.ParseSet(patterns)
	if err != nil || in.wants[id] != nil {
		return nil, err
	}
	if in.wants == nil {
		in.wants, in.counts, in.names, in.wild = map[uint64]pattern.Set{}, map[string]int{}, map[string]bool{}, map[string]pattern.Pattern{}
	}
	in.wants[id] = set
	for _, p := range set {
		if in.counts[p.String()]++; in.counts[p.String()] > 1 {
			continue
		}
		if added = append(added, p.String()); p.Name() != "" {
			in.names[p.Name()] = true
		} else {
			in.wild[p.String()] = p
		}
	}
	return added, nil
}

// remove reports whether some pattern is now wanted by nobody.
func (in *interest) remove(id uint64) (changed bool) {
	for _, p := range in.wants[id] {
		if in.counts[p.String()]--; in.counts[p.String()] == 0 {
			delete(in.counts, p.String())
			delete(in.names, p.Name())
			delete(in.wild, p.String())
			changed = true
		}
	}
	delete(in.wants, id)
	return changed
}

func (in *interest) match(topic string) bool {
	if in.names[topic] {
		return true
	}
	for _, p := range in.wild {
		if p.Match(topic) {
			return true
		}
	}
	return false
}
