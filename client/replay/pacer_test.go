package replay

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"
)

func TestTicksAreDueByTheirTimes(t *testing.T) {
	p := pacer{speed: 2, maxIdle: 100}
	for _, tick := range [][2]int64{{1000, 0}, {1010, 5}, {900, 5}, {1020, 10}, {1e9, 110}, {1e9 + 2, 111}} {
		if due := p.due(tick[0]); due != time.Duration(tick[1]) {
			t.Errorf("the tick at %d is due after %d ns, want %d", tick[0], due, tick[1])
		}
	}
}

func TestAnEndlessWaitEndsWithItsContext(t *testing.T) {
	p := pacer{speed: 1e-9}
	p.due(math.MinInt64)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := p.wait(ctx, math.MaxInt64); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestLatenessIsRoundedUpByLittle(t *testing.T) {
	var l lateness
	if l.percentile(99) != 0 {
		t.Error("nothing is late")
	}
	for late := range time.Duration(100_000) {
		l.add(late + 1)
	}
	for _, percent := range []uint64{1, 50, 99, 100} {
		if got, want := l.percentile(percent), time.Duration(1000*percent); got < want || got > want*104/100 {
			t.Errorf("p%d is %v, want %v", percent, got, want)
		}
	}
}
