package lastvalue

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tickbus/tickbus/internal/pattern"
	"github.com/tickbus/tickbus/internal/wire"
)

func value(topic string, size int) wire.LastValue {
	return wire.LastValue{Topic: topic, Parts: []wire.Part{{Data: make([]byte, size)}}}
}

func topicsOf(page *wire.LastValues) (topics []string) {
	for _, v := range page.Values {
		topics = append(topics, v.Topic)
	}
	return topics
}

var everything, _ = pattern.ParseSet([]string{"*"})

func TestAFullTableDropsTheOldestAndAValueTooBigDropsItsPredecessor(t *testing.T) {
	table, evicted := New(4000), 0
	for _, topic := range []string{"a", "b", "c", "a", "d"} {
		evicted += table.Put(value(topic, 1000), 0)
	}
	evicted += table.Put(value("c", 5000), 0)
	if got := topicsOf(table.Page(everything, 0)); evicted != 2 || !slices.Equal(got, []string{"a", "d"}) {
		t.Errorf("evicted %d, leaving %q", evicted, got)
	}
}

func TestPagingMissesNoValueThatChangesMeanwhile(t *testing.T) {
	table := New(1 << 30)
	for i := range 4 {
		table.Put(value(fmt.Sprint(i), pageSize/2), 0)
	}
	first := table.Page(everything, 0)
	for range 100 {
		table.Put(value("0", 1), 0)
		table.Put(value("2", 1), 0)
	}
	second := table.Page(everything, first.Next)
	if got := slices.Concat(topicsOf(first), topicsOf(second)); second.Next != 0 || !slices.Equal(got, []string{"0", "1", "3", "0", "2"}) || len(table.order) > 9 {
		t.Errorf("got %q, with %d entries kept", got, len(table.order))
	}
}

func TestOfSourcesThatOverlappedTheLaterValueStays(t *testing.T) {
	table := New(1 << 20)
	put := func(time int64, since uint64) int64 {
		table.Put(wire.LastValue{Topic: "a", Parts: []wire.Part{{Time: time}}}, since)
		return table.Page(everything, 0).Values[0].Parts[0].Time
	}
	if got := []int64{put(20, 0), put(10, 0), put(30, 0), put(5, table.Serial())}; !slices.Equal(got, []int64{20, 20, 30, 5}) {
		t.Errorf("got %v", got)
	}
}
