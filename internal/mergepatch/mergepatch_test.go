package mergepatch

import "testing"

func TestFolding(t *testing.T) {
	for _, c := range [][]string{ // the result, the image, the deltas
		{`{"ask":2,"bid":1.10}`, `{"bid":1.10}`, `{"ask":2}`},
		{`{"keep":null}`, `{"keep":null,"go":1}`, `{"go":null}`},
		{`{"a":{"y":2}}`, `{"a":{"x":1}}`, `{"a":null}`, `{"a":{"y":2,"z":null}}`},
		{`{"a":[null]}`, `{"a":[1,2]}`, `{"a":[null]}`},
		{`{"n":123456789012345678901234567890,"s":"<&>"}`, `[]`, `{"n":123456789012345678901234567890,"s":"<&>"}`},
		{`null`, `{"a":1}`, `null`},
		{"", `{}`, `{} {}`},
		{"", `{`, `{}`},
	} {
		var deltas [][]byte
		for _, d := range c[2:] {
			deltas = append(deltas, []byte(d))
		}
		got, err := Folder{}.Fold([]byte(">"), []byte(c[1]), deltas)
		if string(got) != ">"+c[0] || (err != nil) != (c[0] == "") {
			t.Errorf("%q gives %s, %v", c, got, err)
		}
	}
}
