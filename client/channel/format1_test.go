package channel_test

import (
	"archive/zip"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/tickbus/tickbus/client/channel"
	"github.com/tickbus/tickbus/distributor"
)

// The archive is a store as the first release left it, with one delta still to be
// delivered. Never make it anew.
func TestAChannelOfFormat1GoesOn(t *testing.T) {
	s := newSite(t)
	s.check(s.server.Close())
	archive := must(zip.OpenReader("testdata/format1.zip"))
	s.config.DataDir = t.TempDir()
	s.check(errors.Join(os.CopyFS(filepath.Join(s.config.DataDir, "jetstream"), archive), archive.Close()))
	s.server = must(distributor.Start(s.config))
	defer func() { s.check(s.server.Close()) }()
	s.bus = s.connect()

	c := channel.Named(s.bus, "risk €")
	s.deliver(c, "", channel.ReceiverFunc(func(_ context.Context, b *channel.Batch) error {
		if string(b.Text) != "BARC=2\n" || len(b.Records) != 1 || b.Records[0].Seq != 2 || b.Records[0].Source == 0 {
			t.Errorf("the stored batch is %+v", b)
		}
		return nil
	}))
	s.gives(c, "reset LSE,reset LSE,synced") // of its stop, and of this start
	s.check(s.topic("LSE", "VOD").Image([]byte("unwanted")))
	s.check(s.topic("LSE", "BP").Image([]byte("3")))
	s.gives(c, "BP=3")
}
