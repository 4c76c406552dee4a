package call

import "sync"

// fields keeps one thread from reading half of what another assigns to a property.
var fields sync.Mutex

// Field reads a field of an object. Go goes on owning an array or an object in it.
func Field[T any](r *Results, field *T) T {
	r.lends = true
	fields.Lock()
	defer fields.Unlock()
	return *field
}

// SetField assigns to a field of an object.
func SetField[T any](field *T, value T) {
	fields.Lock()
	defer fields.Unlock()
	*field = value
}
