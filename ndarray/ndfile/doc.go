// Package ndfile reads and writes NumPy's .npy files and safetensors files.
//
// [Load] maps a file, and [Read] takes one from a stream. Both tell the format
// by its content, check the whole header before they touch the data, and execute
// nothing. [Save] replaces a file atomically, and [Write] writes to a stream.
//
// A header may have up to 1 MiB in a .npy file, and 100,000,000 bytes in a
// safetensors file.
package ndfile
