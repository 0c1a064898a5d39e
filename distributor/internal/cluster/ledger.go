package cluster

import (
	"sync"

	"github.com/tickbus/tickbus/internal/message"
)

// ledger is what this node's subscribers have had of each source, from whichever
// node. It makes gaps exact when a source comes back or moves, and stops echoes.
type ledger struct {
	mu       sync.Mutex
	accounts map[message.Source]account
	order    []message.Source // oldest first
	runs     map[uint64]bool  // that were written here
}

type account struct {
	seq   uint64
	local bool // it is being published here
	over  bool // it has ended for good
}

const maxAccounts = 1 << 16

func (l *ledger) of(origin message.Source) account {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts[origin]
}

// note records that a source has reached a seq, and has stopped for a reason, if any.
func (l *ledger) note(origin message.Source, seq uint64, ended message.Reason) {
	l.change(origin, func(a *account) {
		a.seq, a.over = max(a.seq, seq), a.over || ended == message.Ended || ended == message.Died
	})
}

func (l *ledger) setLocal(origin message.Source, local bool) {
	l.change(origin, func(a *account) { a.local = local })
}

func (l *ledger) change(origin message.Source, edit func(*account)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, known := l.accounts[origin]
	if l.accounts == nil {
		l.accounts = map[message.Source]account{}
	}
	if !known {
		l.order = append(l.order, origin)
	}
	if len(l.order) > maxAccounts {
		delete(l.accounts, l.order[0])
		l.order = l.order[1:]
	}
	edit(&a)
	l.accounts[origin] = a
}

func (l *ledger) claim(run uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runs == nil {
		l.runs = map[uint64]bool{}
	}
	l.runs[run] = true
}

func (l *ledger) owns(run uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.runs[run]
}
