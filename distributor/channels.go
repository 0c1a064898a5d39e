package distributor

import (
	"github.com/tickbus/tickbus/distributor/internal/access"
	"github.com/tickbus/tickbus/distributor/internal/channels"
)

// startChannels needs the policy, since channels that were declared before begin to gather.
func (d *Distributor) startChannels() {
	d.channels = channels.Start(channels.Config{
		Bus: d.name, Socket: d.Addr(), DataDir: d.config.DataDir, Jet: d.jet, Queues: d.queues, Open: d.open, Log: d.log,
		Check: func(id access.Identity, right access.Right, name string) error {
			d.mu.Lock()
			defer d.mu.Unlock()
			return (&member{Distributor: d, id: id}).check(right, name)
		},
	})
}
