// Package ndfile reads and writes NumPy's .npy and .npz files and safetensors
// files. It also reads checkpoints from torch.save, and models that are split into
// shards with an index.
//
// [Load] reads a file, and [Read] takes one from a stream. Both tell the format by
// its content, and execute nothing. [Save] replaces a file atomically, and [Write]
// writes to a stream. [Options] has the same four calls, for the rarer needs,
// such as reading only some tensors or mapping the file.
//
// docs/files.md states the limits on headers, expansion and nesting. A file over
// one of them is refused with [ErrFormat].
package ndfile
