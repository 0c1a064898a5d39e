package mergepatch

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tickbus/tickbus/internal/jsonscan"
)

func init() { _ = flag.Set("rapid.seed", "7386") } // a flag on the command line replaces it

func fold(image string, deltas ...string) (string, error) {
	var bodies [][]byte
	for _, d := range deltas {
		bodies = append(bodies, []byte(d))
	}
	got, err := new(Folder).Fold([]byte(">"), []byte(image), bodies)
	return string(got[1:]), err
}

func TestAppendixOfTheRFC(t *testing.T) {
	for _, c := range [][3]string{ // the original, the patch, the result
		{`{"a":"b"}`, `{"a":"c"}`, `{"a":"c"}`},
		{`{"a":"b"}`, `{"b":"c"}`, `{"a":"b","b":"c"}`},
		{`{"a":"b"}`, `{"a":null}`, `{}`},
		{`{"a":"b","b":"c"}`, `{"a":null}`, `{"b":"c"}`},
		{`{"a":["b"]}`, `{"a":"c"}`, `{"a":"c"}`},
		{`{"a":"c"}`, `{"a":["b"]}`, `{"a":["b"]}`},
		{`{"a":{"b":"c"}}`, `{"a":{"b":"d","c":null}}`, `{"a":{"b":"d"}}`},
		{`{"a":[{"b":"c"}]}`, `{"a":[1]}`, `{"a":[1]}`},
		{`["a","b"]`, `["c","d"]`, `["c","d"]`},
		{`{"a":"b"}`, `["c"]`, `["c"]`},
		{`{"a":"foo"}`, `null`, `null`},
		{`{"a":"foo"}`, `"bar"`, `"bar"`},
		{`{"e":null}`, `{"a":1}`, `{"a":1,"e":null}`},
		{`[1,2]`, `{"a":"b","c":null}`, `{"a":"b"}`},
		{`{}`, `{"a":{"bb":{"ccc":null}}}`, `{"a":{"bb":{}}}`},
	} {
		if got, err := fold(c[0], c[1]); got != c[2] || err != nil {
			t.Errorf("%q gives %s, %v", c, got, err)
		}
	}
}

func TestFolding(t *testing.T) {
	for _, c := range [][]string{ // the result, the image, the deltas
		{`{"ask":2,"bid":1.10}`, `{"bid":1.10}`, `{"ask":2}`},
		{`{"a":{"y":2}}`, `{"a":{"x":1}}`, `{"a":null}`, `{"a":{"y":2,"z":null}}`},
		{`{"a":[null]}`, `{"a":[1,2]}`, `{"a":[null]}`},
		{`{"n":123456789012345678901234567890,"s":"<&>"}`, `[]`, `{"n":123456789012345678901234567890,"s":"<&>"}`},
		{`{"b":1e999}`, ` { "a" : 1, "b" : 1e999 } `, `{"\u0061":null}`},
		{`{"a":1}`, ``, ``, `{"a":1}`, ``},
		{``, ``, ``},
	} {
		if got, err := fold(c[1], c[2:]...); got != c[0] || err != nil {
			t.Errorf("%q gives %s, %v", c, got, err)
		}
	}
}

func TestBadBodiesDoNotFold(t *testing.T) {
	deepest := strings.Repeat(`{"a":`, jsonscan.MaxDepth) + "1" + strings.Repeat("}", jsonscan.MaxDepth)
	if got, err := fold(deepest, deepest); got != deepest {
		t.Errorf("got %s, %v", got, err)
	}
	for _, c := range [][3]string{ // the image, the delta, the cause
		{`{`, `{}`, "the image is not JSON"},
		{`{}`, `{} {}`, "a delta is not JSON"},
		{`{}`, ` `, "a delta is not JSON"},
		{`{}`, `{"bid":1,"bid":2}`, `a delta has the name "bid" twice`},
		{`{}`, `{"a":` + deepest + `}`, "limit of 128 levels"},
	} {
		if got, err := fold(c[0], c[1]); got != "" || err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q gives %s, %v", c, got, err)
		}
	}
}

func TestDiffHasOnlyWhatChanged(t *testing.T) {
	const none = "no delta"
	for _, c := range [][3]string{ // from, to, the delta
		{`{"a":1,"b":{"x":1,"y":2},"c":3}`, `{"a":1,"b":{"x":1,"y":3}}`, `{"b":{"y":3},"c":null}`},
		{`{"a":{"x":1,"y":null},"b":2}`, `{"b":2, "a":{"y":null,"x":1}}`, ``},
		{`{"n":9007199254740992}`, `{"n":9007199254740993}`, `{"n":9007199254740993}`},
		{`{"a":1}`, `{"a":{}}`, `{"a":{}}`},
		{`{"a":1}`, `{"a":[{"b":null}]}`, `{"a":[{"b":null}]}`},
		{`{"a":null,"b":1}`, `{"a":null,"b":2}`, `{"b":2}`},
		{`{"a":1}`, `{"a":null}`, none},
		{`{}`, `{"a":{"b":null}}`, none},
		{`{}`, ``, none},
		{`[1]`, `[1]`, ``},
	} {
		delta, ok := new(Folder).Diff(nil, []byte(c[0]), []byte(c[1]))
		if !ok {
			delta = append(delta, none...)
		}
		if string(delta) != c[2] {
			t.Errorf("%q gives %s", c, delta)
		}
	}
}

// drawValue draws from few names, each with several spellings, so that documents overlap.
func drawValue(t *rapid.T, depth int) string {
	pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "") }
	space := pick("", "", " \n")
	switch shape := rapid.IntRange(0, 5).Draw(t, "shape"); {
	case depth == 0 || shape == 5:
		return pick("null", "1", "1.10", "-0", "1e999", "123456789012345678901234567890.5", "true", `""`, `"}\"\\"`, `"\ud83d"`)
	case shape == 4:
		return "[" + drawValue(t, depth-1) + space + "]"
	}
	var members []string
	for _, name := range rapid.Permutation([][]string{{`a`, `\u0061`}, {`A`}, {``}, {`\"`, `\u0022`}, {`😀`, `\ud83d\ude00`}}).Draw(t, "names") {
		if rapid.Bool().Draw(t, "has") {
			members = append(members, `"`+pick(name...)+`"`+space+":"+space+drawValue(t, depth-1))
		}
	}
	return space + "{" + strings.Join(members, space+",") + "}" + space
}

func decode(t *rapid.T, text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil || Check("", []byte(text)) != nil {
		t.Fatalf("%s is not sound: %v", text, err)
	}
	return value
}

// model is the RFC's own algorithm, on trees.
func model(target, patch any) any {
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
			object[name] = model(object[name], change)
		}
	}
	return object
}

func TestFoldingAtOnceOrInTurnAgreesWithTheModel(t *testing.T) {
	var folder Folder
	rapid.Check(t, func(t *rapid.T) {
		image := drawValue(t, 3)
		want, inTurn, deltas := decode(t, image), []byte(image), []string{}
		for range rapid.IntRange(0, 8).Draw(t, "deltas") {
			delta := drawValue(t, 3)
			want, inTurn, deltas = model(want, decode(t, delta)), folder.Apply(nil, inTurn, []byte(delta)), append(deltas, delta)
		}
		atOnce, err := fold(image, deltas...)
		if err != nil || !reflect.DeepEqual(decode(t, atOnce), want) || !reflect.DeepEqual(decode(t, string(inTurn)), want) {
			t.Fatalf("%s with %s: want %v, got %s (%v) and %s", image, deltas, want, atOnce, err, inTurn)
		}
	})
}

func TestDiffGivesTheNewValueWheneverAPatchCan(t *testing.T) {
	var folder Folder
	rapid.Check(t, func(t *rapid.T) {
		from, to := drawValue(t, 3), drawValue(t, 3)
		reachable := rapid.Bool().Draw(t, "reachable")
		if reachable {
			to = string(folder.Apply(nil, []byte(from), []byte(to)))
		}
		delta, ok := folder.Diff(nil, []byte(from), []byte(to))
		if !ok && reachable && jsonscan.IsObject([]byte(to)) {
			t.Fatalf("no delta from %s to %s", from, to)
		}
		if got, err := fold(from, string(delta)); ok && (err != nil || !reflect.DeepEqual(decode(t, got), decode(t, to))) {
			t.Fatalf("from %s to %s: %s gives %s, %v", from, to, delta, got, err)
		}
	})
}

func BenchmarkFold(b *testing.B) {
	for _, members := range []int{8, 10_000} {
		b.Run(fmt.Sprint(members, " members"), func(b *testing.B) {
			var fields, deltas [][]byte
			for i := range members {
				fields = append(fields, fmt.Appendf(nil, `"field%d":215.25`, i))
			}
			for i := range max(20, members/3) { // as many as make a publisher fold
				deltas = append(deltas, fmt.Appendf(nil, `{"field%d":%d.5}`, i*7919%members, i))
			}
			image := fmt.Appendf(nil, "{%s}", bytes.Join(fields, []byte(",")))
			var folder Folder
			var folded []byte
			b.ReportAllocs()
			for b.Loop() {
				folded, _ = folder.Fold(folded[:0], image, deltas)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(deltas)), "ns/delta")
		})
	}
}
