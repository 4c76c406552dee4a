#!/bin/sh
# Builds the stock library, whose soname is the name of the output file.
#
#   [GO_LDFLAGS=...] build.sh OUTPUT [flags for go build]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
output=$(realpath -ms "$1")
shift
c_linker="-Wl,-soname,${output##*/} -Xlinker '--version-script=$here/exports.map'"
CGO_ENABLED=1 go -C "$here" build -buildmode=c-shared -trimpath -buildvcs=false \
  -ldflags "${GO_LDFLAGS-} -extldflags \"$c_linker\"" -o "$output" "$@" .
rm -f "${output%.*}.h" # The header that cgo writes. Ours are in include/.
