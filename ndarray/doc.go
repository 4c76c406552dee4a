// Package ndarray holds n-dimensional arrays that Go shares with other
// languages, through DLPack, without copying them.
//
// # Ownership
//
// Memory comes from an [NDAlloc] and goes back to the same one. One allocation
// is a buffer, with a reference count. An [Array] is a layout and one reference
// to a buffer; every view and every export holds a reference of its own. The
// buffer is freed when the last of them goes.
//
// The garbage collector frees nothing: close each Array that you are given.
// Closing twice is harmless, and using a closed Array gives [ErrClosed].
// Use defer or a [Scope], which also close it after a panic.
//
// A slice from [Data] must not outlive its array. Under the race detector, or with
// NDBRIDGE_CHECK=1 in the environment, using one that has is a fault at the access, as is
// writing to an [In].
//
// # Concurrency
//
// Every method may be called from any goroutine. An operation that races with
// Close either finishes on its own reference or returns [ErrClosed]. Access to
// the elements is not synchronized, just as for a slice.
//
// # Errors
//
// Bad input never panics. Each error wraps one of the sentinels, such as
// [ErrShape], and says what was wanted and what came.
package ndarray
