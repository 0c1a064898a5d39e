package market

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// shallowBodies returns an image and deltas of a book with prices a tick apart.
func shallowBodies(t *testing.T, random *rand.Rand) [][]byte {
	tick, prices := []int64{1, 25, 100, 1 << 40, random.Int64N(1 << 50)}[random.IntN(5)], 1+random.IntN(70)
	orders, sizeExp := uint32(random.IntN(2)), int8(-random.IntN(2))
	bodies := make([][]byte, 1+random.IntN(80))
	for i := range bodies {
		var sides [2][]Level
		levels, least := 1+random.IntN(4)/3, int64(inDelta)
		if i == 0 {
			levels, least = random.IntN(prices), inImage
		}
		for _, step := range slices.Sorted(slices.Values(random.Perm(prices)[:min(levels, prices)])) {
			size := New(least+random.Int64N(3), sizeExp)
			if random.IntN(50) == 0 {
				size = Unknown()
			}
			s := random.IntN(2)
			sides[s] = append(sides[s], Level{New(int64(step-10)*max(tick, 1), -2), size, orders * random.Uint32N(3)})
		}
		slices.Reverse(sides[bidSide])
		var err error
		if bodies[i], err = appendLevels(nil, sides[bidSide], sides[askSide], Phase(random.IntN(6)*(random.IntN(9)/8)), least); err != nil {
			t.Fatal(err)
		}
	}
	return bodies
}

func TestTheLadderFoldsAsABookDoesOrDeclines(t *testing.T) {
	var d ladder
	random, folded := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 10_000
	for round := range rounds {
		bodies := shallowBodies(t, random)
		switch body := &bodies[random.IntN(len(bodies))*random.IntN(2)]; random.IntN(4) {
		case 0:
			(*body)[random.IntN(len(*body))] ^= 1 << random.IntN(8)
		case 1:
			*body = (*body)[:len(*body)-random.IntN(2)*random.IntN(len(*body))]
		}
		out, ok := d.fold([]byte("kept"), bodies[0], bodies[1:])
		if !ok {
			continue
		}
		folded++
		var got, want Book
		errs := []error{got.ApplyImage(bytes.TrimPrefix(out, []byte("kept"))), want.ApplyImage(bodies[0])}
		for _, delta := range bodies[1:] {
			errs = append(errs, want.ApplyDelta(delta))
		}
		gotText, _ := AppendJSON(nil, got.AppendImage(nil))
		wantText, _ := AppendJSON(nil, want.AppendImage(nil))
		if errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil }); len(errs) > 0 || !bytes.Equal(gotText, wantText) {
			t.Fatalf("round %d: got %s, want %s and errors %v", round, gotText, wantText, errs)
		}
	}
	if folded < rounds/3 {
		t.Errorf("it folded only %d of %d", folded, rounds)
	}
}
