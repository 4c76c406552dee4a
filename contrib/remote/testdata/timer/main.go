// Command timer is gRPC's side of tests/bench/models.py: timer ADDRESS BYTES. For each
// count that it reads, it makes that many calls and prints the time of one, in ns.
//
// It sends bare bytes, and leaves the answer in gRPC's buffers: less than any real client does.
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"

	"github.com/ndbridge/ndbridge/contrib/internal/testutil"
)

func main() {
	data := bytes.Repeat([]byte{1}, testutil.Must(strconv.Atoi(os.Args[2])))
	conn := testutil.Must(grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(bare{}), grpc.MaxCallRecvMsgSize(len(data)))))
	for calls := 0; ; {
		if _, err := fmt.Scan(&calls); err != nil {
			return
		}
		began := time.Now()
		for range calls {
			testutil.Must(0, conn.Invoke(context.Background(), "/bench/echo", data, nil))
		}
		fmt.Println(time.Since(began).Nanoseconds() / int64(calls))
	}
}

type bare struct{}

func (bare) Name() string                         { return "bare" }
func (bare) Unmarshal(mem.BufferSlice, any) error { return nil }
func (bare) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}
