package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"time"

	"github.com/tickbus/tickbus/bench/internal/rig"
)

// judgeStartUp times a command that does nothing, from its start to its exit. Every
// command pays for the start-up of all that is linked in, JetStream included.
func judgeStartUp(ctx context.Context, program string, wanted *regexp.Regexp) ([]verdict, error) {
	if program == "" || !wanted.MatchString("start-up/tickbus version") {
		return nil, nil
	}
	const runs, boundMillis = 51, 15
	millis := make([]float64, runs)
	for i := range millis {
		began := time.Now()
		if err := exec.CommandContext(ctx, program, "version").Run(); err != nil {
			return nil, fmt.Errorf("start-up, %s version: %w", program, err)
		}
		millis[i] = time.Since(began).Seconds() * 1000
	}
	slices.Sort(millis)
	median := millis[runs/2]
	return []verdict{{"start-up of a command, ms", rig.Any, median, boundMillis, atMost, median <= boundMillis}}, nil
}
