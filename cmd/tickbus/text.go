package main

import (
	"fmt"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
)

const textTime = "2006-01-02 15:04:05.000000Z"

// appendText appends a message as one line for people.
func appendText(dst []byte, m *client.Message) []byte { return appendTextLine(dst, m, false) }

// appendTextWithStatus gives the status even if it is live.
func appendTextWithStatus(dst []byte, m *client.Message) []byte { return appendTextLine(dst, m, true) }

func appendTextLine(dst []byte, m *client.Message, withStatus bool) []byte {
	switch {
	case m.Kind == client.Gap:
		return fmt.Appendf(dst, "-- gap: lost %s of source %v\n", plural(m.Lost, "message"), m.Source)
	case m.Kind == client.StatusChange:
		return fmt.Appendf(dst, "-- %s is %s\n", escape(m.Topic), statusText(m.Status, m.Reason))
	case !m.Kind.HasData():
		return fmt.Appendf(dst, "-- %v\n", m.Kind)
	}
	dst = time.Unix(0, m.Time).UTC().AppendFormat(dst, textTime)
	dst = fmt.Appendf(dst, "  %s  %v", escape(m.Topic), m.Kind)
	if m.Snapshot && !withStatus {
		dst = append(dst, ", snapshot"...)
	}
	if m.Sent {
		dst = append(dst, ", sent"...)
	}
	if withStatus || m.Status != client.Live {
		dst = append(append(dst, ", "...), statusText(m.Status, m.Reason)...)
	}
	dst = append(dst, "  "...)
	body := m.Data
	if m.Codec == client.Market {
		if text, err := marketText(m); err != nil {
			dst = fmt.Appendf(dst, "(%s) ", escape(err.Error()))
		} else {
			body = text
		}
	}
	return append(appendEscaped(dst, body), '\n')
}

func statusText(status client.Status, reason client.Reason) string {
	if reason == 0 {
		return status.String()
	}
	return fmt.Sprintf("%v (%v)", status, reason)
}

func marketText(m *client.Message) ([]byte, error) {
	if m.Kind == client.Event {
		trade, err := market.DecodeTrade(m.Data)
		return []byte("trade " + tradeText(trade)), err
	}
	view, err := market.Decode(m.Data)
	if err != nil {
		return nil, err
	}
	var text []byte
	if view.Phase() != market.NoPhase {
		text = fmt.Appendf(text, "%v, ", view.Phase())
	}
	for level := range view.Bids() {
		text = fmt.Appendf(text, "bid %v @ %v, ", level.Size, level.Price)
	}
	for level := range view.Asks() {
		text = fmt.Appendf(text, "ask %v @ %v, ", level.Size, level.Price)
	}
	if len(text) == 0 {
		return []byte("no levels"), nil
	}
	return text[:len(text)-len(", ")], nil
}

func tradeText(t market.Trade) string {
	text := fmt.Sprintf("%v @ %v", t.Size, t.Price)
	if t.Side != market.NoSide {
		text += " " + t.Side.String()
	}
	if t.Flags != 0 {
		text += " (" + t.Flags.String() + ")"
	}
	return text
}
