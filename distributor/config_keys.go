package distributor

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// fileKeys lists where each key of a configuration file is, and what it holds.
// The decoder keeps no positions, speaks of Go types, and ignores case, so that
// "Publish" would silently replace "publish".
type fileKeys struct {
	text []byte
	all  []fileKey
}

type fileKey struct {
	path   []string // an element of a list has its index
	offset uint32
	kind   unstable.Kind
}

// maxKeyDepth is beyond any key in configFile, so nothing deeper need be listed.
const maxKeyDepth = 5

// findKeys stops at a syntax error, which the decoder then reports.
func findKeys(text []byte) fileKeys {
	keys := fileKeys{text: text}
	var parser unstable.Parser
	var table []string
	counts := map[string]int{}
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			keys.addPair(table, node)
			continue
		}
		path, offset := keys.addParents(nil, node)
		if node.Kind == unstable.ArrayTable {
			keys.all = append(keys.all, fileKey{path, offset, unstable.Array})
			name := strings.Join(path, ".")
			path = append(slices.Clip(path), strconv.Itoa(counts[name]))
			counts[name]++
		}
		keys.all, table = append(keys.all, fileKey{path, offset, unstable.Table}), path
	}
	return keys
}

// addParents adds the tables that a dotted key implies, and returns its path.
func (k *fileKeys) addParents(table []string, node *unstable.Node) (path []string, offset uint32) {
	path = table
	for parts := node.Key(); parts.Next() && len(path) < maxKeyDepth; {
		path, offset = append(slices.Clip(path), string(parts.Node().Data)), parts.Node().Raw.Offset
		if !parts.IsLast() {
			k.all = append(k.all, fileKey{path, offset, unstable.Table})
		}
	}
	return path, offset
}

func (k *fileKeys) addPair(table []string, pair *unstable.Node) {
	path, offset := k.addParents(table, pair)
	k.addValue(path, offset, pair.Value())
}

func (k *fileKeys) addValue(path []string, offset uint32, value *unstable.Node) {
	kind := value.Kind
	if kind == unstable.InlineTable {
		kind = unstable.Table
	}
	k.all = append(k.all, fileKey{path, offset, kind})
	for i, children := 0, value.Children(); children.Next() && len(path) < maxKeyDepth; i++ {
		if child := children.Node(); kind == unstable.Table {
			k.addPair(path, child)
		} else {
			k.addValue(append(slices.Clip(path), strconv.Itoa(i)), max(offset, child.Raw.Offset), child)
		}
	}
}

// line returns the line of a key or, if it is absent, of its table; or else 0.
func (k fileKeys) line(key string) int {
	for parts := strings.Split(key, "."); len(parts) > 0; parts = parts[:len(parts)-1] {
		name := strings.Join(parts, ".")
		if i := slices.IndexFunc(k.all, func(f fileKey) bool { return strings.Join(f.path, ".") == name }); i >= 0 {
			return 1 + bytes.Count(k.text[:k.all[i].offset], []byte("\n"))
		}
	}
	return 0
}

// check refuses the first key that configFile lacks, or has with another type.
func (k fileKeys) check() error {
	for _, key := range k.all {
		if err := key.check(); err != nil {
			return setting(strings.Join(key.path, "."), err)
		}
	}
	return nil
}

func (k fileKey) check() error {
	holds, name, named := reflect.TypeFor[configFile](), "", reflect.Type(nil)
	for _, part := range k.path {
		if holds.Kind() == reflect.Slice {
			holds = holds.Elem()
			continue
		}
		names, types := tableKeys(holds)
		i := slices.Index(names, part)
		if i < 0 {
			where := "at the top"
			if name != "" {
				where = "of " + name
			}
			return fmt.Errorf("unknown key %.64q; the keys %s are %s", part, where, strings.Join(names, ", "))
		}
		holds, name, named = types[i], part, types[i]
	}
	if kind, _ := tomlType(holds, name); kind != k.kind {
		_, wanted := tomlType(named, name)
		return fmt.Errorf("%s must be %s", name, wanted)
	}
	return nil
}

func tableKeys(table reflect.Type) (names []string, types []reflect.Type) {
	if table.Kind() != reflect.Struct {
		return nil, nil
	}
	for _, field := range reflect.VisibleFields(table) {
		if !field.Anonymous {
			names, types = append(names, field.Tag.Get("toml")), append(types, field.Type)
		}
	}
	return names, types
}

func tomlType(t reflect.Type, name string) (kind unstable.Kind, wanted string) {
	switch {
	case t.Kind() == reflect.String:
		return unstable.String, "a string, in quotes"
	case t.Kind() == reflect.Bool:
		return unstable.Bool, "true or false"
	case t.Kind() == reflect.Int:
		return unstable.Integer, "a whole number"
	case t.Kind() == reflect.Struct:
		return unstable.Table, "a table, headed [" + name + "]"
	case t.Elem().Kind() == reflect.Struct:
		return unstable.Array, "a list of tables, each headed [[" + name + "]]"
	}
	return unstable.Array, `a list of strings, such as ["A", "B"]`
}
