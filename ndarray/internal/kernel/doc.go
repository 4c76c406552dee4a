// Package kernel copies and casts strided arrays in host memory.
//
// A run is a stretch of elements that lie next to each other in memory, and a tile is a
// small rectangle of elements that fits in the cache. Every copy takes the same steps:
//
//  1. Axes (axes.go). Those of length 1 are dropped, and the others sorted by the
//     destination's strides and merged where they continue each other. Without a cast,
//     elements are just bytes. A small copy that is now one run needs no more (small.go).
//  2. Tiles (plan.go, grouping.go). A tile's columns follow the destination's fastest axes,
//     and its rows the source's. Either may span several short axes, through a table of offsets.
//  3. Load (tile.go). A tile is put in the destination's order: by a vector transpose, by byte
//     shuffles derived from the offsets (for channels, small steps and reversal), or cell by cell.
//  4. Convert and store. The cast runs on the tile while it is in the cache, so memory is
//     crossed once. It is a short chain (route.go) of loops over runs (step.go).
//
// A step that has nothing to do is skipped. Packed types are unpacked row by row
// (packed.go), so their transposes are not tiled.
//
// # Goroutines
//
// The work of a copy is the bytes that it reads plus those that it writes, counted three
// times if it changes the layout or either side is packed. Under 384 KiB it stays on the
// caller's goroutine, and allocates nothing once its scratch memory is pooled. Up to 2 MiB,
// helpers join only while copies follow each other closely. Beyond that there is about one
// goroutine for each MiB (parallel.go). A helper waits for another copy before it ends:
// 100 µs after a small one, and up to 1 ms after a large one. A packed destination is split
// only if it is contiguous, since two of its rows may meet within a byte.
//
// # Caches
//
// On x86-64 the sizes follow the caches that the processor reports (sizes.go). A tile takes
// half of L1, and that of a large transpose half of L2. L3 counts as 32 MiB at most, since
// many cores share a larger one. By the bytes read plus written, memory is
//
//   - under an eighth of L3, read and written plainly;
//   - from there, prefetched, unless both sides are long runs;
//   - from half of L3, or seven eighths with several threads, also written past the cache
//     where the destination has long runs.
//
// A long run that goes past the cache is read from four places in turn, which one core does
// faster. AMD's Zen 5 and later read it from two, start to write past the cache at one and a
// half times those sizes, and copy a long run within the cache with REP MOVSB.
//
// A large transpose without a cast goes through strips (strips.go), if its rows are aligned
// and its columns long. A strip is 16 bytes of each row, so loading one reads a few long runs
// of the source. The rows are then joined from the strips and written past the cache. With
// AVX-512, elements of 4 and 8 bytes need no strips (lines.go): one loop reads a cache line
// from each column, transposes the square in registers, and writes whole lines.
//
// # Shortcuts
//
// With AVX2, some casts try a shortcut that is right for values of everyday size. If a row of
// a tile holds any other value, the general loop converts that row again. Those values are
//
//   - from bfloat16, float32, float64 or complex64 to a signed integer: NaN, a magnitude of
//     2^31 or more, and for int8 and int16 also -32768 or less;
//   - from int64 to float32 or complex64: one that does not fit an int32;
//   - from int32 to bfloat16: a magnitude of about 2^24 or more.
//
// # Assembly
//
// Every loop is portable Go. Unless the build has the noasm tag, generated twins for AVX2,
// AVX-512 or NEON replace them (vector.go). Only those for x86-64 prefetch and write past the
// cache. To change one, edit gen/ and run go generate; a test fails if the generated files
// are stale. To profile, run go test -bench .
package kernel
