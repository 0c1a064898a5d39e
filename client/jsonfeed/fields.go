package jsonfeed

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// field is a struct's field that encoding/json reads and writes.
type field struct {
	name   string
	quoted []byte // name, as JSON
	named  bool   // by its tag
	index  []int  // through embedded structs
	typ    reflect.Type
	views  []string
}

// fields describes a struct type.
type fields struct {
	all      []field
	byName   map[string]int // index in all
	hasViews bool
}

var fieldsByType sync.Map

func fieldsOf(t reflect.Type) *fields {
	if known, ok := fieldsByType.Load(t); ok {
		return known.(*fields)
	}
	found := appendFields(nil, field{typ: t}, nil)
	fs := &fields{byName: map[string]int{}}
	for i, f := range found {
		fs.hasViews = fs.hasViews || f.views != nil
		hides := func(other field) bool { return other.name == f.name && precedence(other, f) <= 0 }
		if !slices.ContainsFunc(found[:i], hides) && !slices.ContainsFunc(found[i+1:], hides) {
			f.quoted, _ = json.Marshal(f.name) // a string always encodes
			fs.byName[f.name], fs.all = len(fs.all), append(fs.all, f)
		}
	}
	fieldsByType.Store(t, fs)
	return fs
}

// precedence is encoding/json's between fields of one name: the least deeply
// embedded wins, then the one named by a tag, and a tie leaves neither.
func precedence(a, b field) int {
	rank := func(f field) int {
		if f.named {
			return 2 * len(f.index)
		}
		return 2*len(f.index) + 1
	}
	return cmp.Compare(rank(a), rank(b))
}

// appendFields appends the fields of a struct that is embedded in those of outer.
func appendFields(dst []field, parent field, outer []reflect.Type) []field {
	t := pointedTo(parent.typ)
	if slices.Contains(outer, t) {
		return dst
	}
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		f := field{name: cmp.Or(name, sf.Name), named: name != "", index: slices.Concat(parent.index, sf.Index), typ: sf.Type, views: parent.views}
		if views, ok := sf.Tag.Lookup("view"); ok {
			f.views = strings.Fields(strings.ReplaceAll(views, ",", " "))
		}
		embedded := sf.Anonymous && pointedTo(sf.Type).Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedded && !f.named:
			dst = appendFields(dst, f, append(outer, t))
		case embedded || sf.IsExported():
			dst = append(dst, f)
		}
	}
	return dst
}

func pointedTo(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
