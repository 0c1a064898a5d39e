package jet

import (
	"fmt"
	"strconv"
	"strings"
)

// Delivery is what the subject for acknowledging a message says of it.
type Delivery struct {
	Count    uint64 // of its deliveries so far
	Sequence uint64 // in its stream
	Time     int64
	Pending  uint64 // messages after it
}

// DeliveryOf is the library's Msg.Metadata with no allocation. The subject is
//
//	$JS.ACK.[domain.account.]stream.consumer.count.sequence.delivery.time.pending[.more]
func DeliveryOf(ack string) (Delivery, error) {
	names := 6
	if strings.Count(ack, ".") == 8 {
		names = 4
	}
	rest, ok := ack, strings.HasPrefix(ack, "$JS.ACK.")
	for range names {
		_, rest, _ = strings.Cut(rest, ".")
	}
	var numbers [5]uint64
	for i := range numbers {
		text, after, _ := strings.Cut(rest, ".")
		n, err := strconv.ParseUint(text, 10, 64)
		numbers[i], rest, ok = n, after, ok && err == nil
	}
	if !ok {
		return Delivery{}, fmt.Errorf("JetStream gave a message with the unknown form of reply %.200q", ack)
	}
	return Delivery{numbers[0], numbers[1], int64(numbers[3]), numbers[4]}, nil
}
