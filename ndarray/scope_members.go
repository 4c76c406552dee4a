package ndarray

import (
	"io"
	"sync"
	"sync/atomic"
)

// ScopeStats counts the work of all scopes. A [Composite] is one member, and a
// move between scopes changes nothing. At every moment,
// Members = CreatedInside + Attached - Detached - Closed.
type ScopeStats struct {
	CreatedInside  int64 // Arrays made through a scope, or derived from a member.
	CreatedOutside int64 // All other arrays.
	Attached       int64 // Members that came from outside any scope.
	Detached       int64 // Members that left open, or were absorbed by a Composite.
	Closed         int64 // Members closed, by their scope or directly.
	Members        int64 // Members now in a scope.
}

// scopes has one lock for all scopes, which makes a move, or the absorbing of
// parts from several scopes, one step. Arrays outside scopes never take it, and
// no foreign code runs under it.
var scopes = struct {
	mu     sync.Mutex
	stats  ScopeStats
	others map[io.Closer]*entry // The members that are not arrays.
}{others: map[io.Closer]*entry{}}

var createdOutside atomic.Int64

// ReadScopeStats returns the current statistics of scopes.
func ReadScopeStats() ScopeStats {
	scopes.mu.Lock()
	defer scopes.mu.Unlock()
	stats := scopes.stats
	stats.CreatedOutside = createdOutside.Load()
	return stats
}

// membership is an array's place in a scope: its own entry, or its composite's.
// It outlasts Close, so that a view that races with Close still finds its scope.
type membership struct{ atomic.Pointer[entry] }

// entry is a member's node in the list of its scope. Its methods, but for close,
// need scopes.mu.
type entry struct {
	member     io.Closer
	parts      []*Array
	scope      *Scope
	prev, next *entry
	linked     bool
	nested     bool // The member is an inner scope, and is not counted.
}

// joinScopeOf is called on each new array that a public function returns, with
// the array that it derives from, if any.
func (a *Array) joinScopeOf(parent *Array) {
	if parent == nil || parent.member.Load() == nil {
		createdOutside.Add(1)
		return
	}
	own := &entry{member: a}
	scopes.mu.Lock()
	e := parent.member.Load()
	tooLate := e != nil && e.scope.emptied
	if e == nil {
		createdOutside.Add(1)
	} else if !tooLate {
		own.start(e.scope)
	}
	scopes.mu.Unlock()
	if tooLate {
		a.Close() // It shares the fate of the members.
	}
}

// start puts the entry of a new array in s.
func (e *entry) start(s *Scope) {
	e.member.(*Array).member.Store(e)
	e.link(s)
	scopes.stats.CreatedInside++
}

// leaveScope is called once, by the Close that closes a.
func (a *Array) leaveScope() {
	if a.member.Load() == nil {
		return
	}
	scopes.mu.Lock()
	if e := a.member.Load(); e != nil && e.linked && e.isArray() {
		e.retire()
	}
	scopes.mu.Unlock()
}

// entryOf returns the entry of a member or a part, or nil if it is in no scope.
func entryOf(member io.Closer) *entry {
	a, ok := member.(*Array)
	if !ok {
		return scopes.others[member]
	}
	if a != nil {
		if e := a.member.Load(); e != nil && e.linked {
			return e
		}
	}
	return nil
}

func scopeOf(member io.Closer) *Scope {
	scopes.mu.Lock()
	defer scopes.mu.Unlock()
	if e := entryOf(member); e != nil {
		return e.scope
	}
	return nil
}

// add adds a member that is in no scope.
func (s *Scope) add(member io.Closer, parts []*Array) error {
	for _, part := range parts {
		if e := entryOf(part); e != nil && !e.isArray() {
			return errorf(ErrMember, "a part of the %T already belongs to a %T", member, e.member)
		}
	}
	e := &entry{member: member, parts: parts}
	if a, ok := member.(*Array); ok {
		// In this order, either Close sees the entry or this sees Close.
		previous := a.member.Swap(e)
		if previous != nil || a.IsClosed() { // With an entry, its scope is closing it.
			a.member.Store(previous)
			return ErrClosed
		}
	} else {
		scopes.others[member] = e
	}
	for _, part := range parts {
		if own := entryOf(part); own != nil {
			own.detach()
		}
		part.member.Store(e)
	}
	e.link(s)
	scopes.stats.Attached++
	return nil
}

func (e *entry) isArray() bool {
	_, ok := e.member.(*Array)
	return ok
}

func (e *entry) link(s *Scope) {
	e.scope, e.prev, e.linked = s, s.last, true
	if s.last != nil {
		s.last.next = e
	}
	s.last = e
	e.count(1)
}

func (e *entry) unlink() {
	if e.prev != nil {
		e.prev.next = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	} else {
		e.scope.last = e.prev
	}
	e.prev, e.next, e.linked = nil, nil, false
	e.count(-1)
}

func (e *entry) count(delta int) {
	if !e.nested {
		e.scope.size += delta
		scopes.stats.Members += int64(delta)
	}
}

func (e *entry) moveTo(s *Scope) {
	if e.scope != s {
		e.unlink()
		e.link(s)
	}
}

func (e *entry) moveIfOpen(s *Scope) error {
	if !s.isOpen() {
		return scopeClosedError{}
	}
	e.moveTo(s)
	return nil
}

// retire takes out a member that is closed, or about to be.
func (e *entry) retire() {
	e.unlink()
	if e.nested {
		return
	}
	if !e.isArray() {
		delete(scopes.others, e.member)
	}
	scopes.stats.Closed++
}

func (e *entry) detach() {
	e.unlink()
	if a, ok := e.member.(*Array); ok {
		a.member.Store(nil)
	} else {
		delete(scopes.others, e.member)
	}
	for _, part := range e.parts {
		part.member.Store(nil)
	}
	scopes.stats.Detached++
}

// close closes a retired member. The caller holds no lock.
func (e *entry) close() error {
	for _, part := range e.parts {
		defer part.Close()
	}
	return e.member.Close()
}
