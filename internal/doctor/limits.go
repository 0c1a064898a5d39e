package doctor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tickbus/tickbus/internal/prose"
)

const (
	gib = 1 << 30
	// laneBytes is about the address space of a lane with the default limits.
	laneBytes = 13 * gib / 10
	// A distributor takes a descriptor for each of up to 4,096 clients, and several for each lane.
	ampleDescriptors, leastDescriptors = 8192, 64
)

// limit judges one of this process's soft limits, by its name in /proc.
func (h Host) limit(check, name string, judge func(uint64) (level Level, found, advice string)) Finding {
	_, rest, _ := strings.Cut(h.read("proc/self/limits"), name+" ")
	soft, _, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	if soft == "unlimited" {
		return Finding{check, OK, soft, ""}
	}
	value, err := strconv.ParseUint(soft, 10, 64)
	if err != nil {
		return Finding{check, Note, "not in /proc/self/limits", "look at ulimit -a"}
	}
	level, found, advice := judge(value)
	return Finding{check, level, found, advice}
}

func (h Host) descriptors() Finding {
	// Go has raised the soft limit to the hard one.
	return h.limit("descriptors", "Max open files", func(n uint64) (Level, string, string) {
		const advice = "raise the hard limit to 65536 with ulimit -Hn, or with LimitNOFILE= in a systemd unit"
		switch found := prose.Grouped(n); {
		case n < leastDescriptors:
			return Fault, found + ", too few for a handful of clients", advice
		case n < ampleDescriptors:
			return Warning, found + ", which a bus with many clients will use up", advice
		default:
			return OK, found, ""
		}
	})
}

func (h Host) addressSpace() Finding {
	return h.limit("address-space", "Max address space", func(bytes uint64) (Level, string, string) {
		const advice = "set ulimit -v unlimited, since the space is not memory; or lower publishers' --table-size and --max-topics"
		const forRuntime = 3 * gib / 2
		lanes := (bytes - min(bytes, forRuntime)) / laneBytes
		found := fmt.Sprintf("%.1f GiB, room for about %s of the default size", float64(bytes)/gib, prose.Plural(lanes, "lane"))
		switch {
		case lanes == 0:
			return Fault, found, advice
		case lanes < 256: // the most that one feed has
			return Warning, found, advice
		}
		return OK, found, ""
	})
}

func (h Host) fileSize() Finding {
	return h.limit("file-size", "Max file size", func(bytes uint64) (Level, string, string) {
		found := fmt.Sprintf("%.1f GiB", float64(bytes)/gib)
		if bytes < laneBytes {
			return Fault, found + ", and a lane of the default size counts as a file of 1.3 GiB", "set ulimit -f unlimited, or lower publishers' --table-size and --max-topics"
		}
		return OK, found, ""
	})
}
