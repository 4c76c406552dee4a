package hooks

// Room is memory for a stream to fill. Array is *ndarray.Array.
type Room[Array any] struct {
	Bytes Array // One axis of uint8, which stays the caller's.
	Least int   // As for [io.ReadAtLeast].
}

// RoomReader is a stream that lets foreign code write the bytes in place. That code may keep
// what it is given, so it needs an array, and no slice.
type RoomReader[Array any] interface {
	ReadRoom(Room[Array]) (int, error)
}
