//go:build linux

package zbus_test

import "testing"

// BenchmarkProduceAndConsume is one client's turn: a synced produce, then a consume.
func BenchmarkProduceAndConsume(b *testing.B) {
	p := newWorld(b).dial().do("cmd=declare_mq mq=Q")
	for b.Loop() {
		p.do("cmd=produce mq=Q|body").do("cmd=consume mq=Q")
	}
}

// BenchmarkPipelinedProduce is a flood with no acknowledgements, up to when all is stored.
func BenchmarkPipelinedProduce(b *testing.B) {
	p := newWorld(b).dial().do("cmd=declare_mq mq=Q")
	b.ResetTimer()
	for range b.N {
		p.send("cmd=produce mq=Q ack=false|body")
	}
	p.silent()
}
