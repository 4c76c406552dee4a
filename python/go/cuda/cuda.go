// Package cuda is the Go side of Python's ndbridge.cuda.
package cuda

import (
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/cuda"
)

// DeviceInfo describes a GPU.
type DeviceInfo struct {
	Name            string
	Major, Minor    int
	Multiprocessors int
	TotalBytes      int64
	FreeBytes       int64
	DriverVersion   int
}

// DeviceCount returns the number of GPUs, which is 0 on a machine without CUDA.
//
//ndbridge:export
func DeviceCount() int {
	count, _ := cuda.DeviceCount() // Any use of a device gives the reason.
	return count
}

// ReadDeviceInfo describes a GPU.
//
//ndbridge:export
func ReadDeviceInfo(ordinal int32) (DeviceInfo, error) {
	info, err := cuda.ReadDeviceInfo(dlpack.CUDA(int(ordinal)))
	return DeviceInfo(info), err
}

// Stream is a queue of work on one GPU.
type Stream struct{ stream *cuda.Stream }

func wrap(stream *cuda.Stream, err error) (*Stream, error) {
	if err != nil {
		return nil, err
	}
	return &Stream{stream}, nil
}

// NewStream makes a non-blocking stream.
//
//ndbridge:export
func NewStream(ordinal int32) (*Stream, error) {
	return wrap(cuda.NewStream(dlpack.CUDA(int(ordinal))))
}

// DefaultStream returns the stream of copies and fills that name none.
//
//ndbridge:export
func DefaultStream(ordinal int32) (*Stream, error) {
	return wrap(cuda.DefaultStream(dlpack.CUDA(int(ordinal))))
}

// ExternalStream borrows a stream.
//
//ndbridge:export
func ExternalStream(ordinal int32, handle uint64) (*Stream, error) {
	return wrap(cuda.ExternalStream(dlpack.CUDA(int(ordinal)), uintptr(handle)))
}

// Handle returns the CUstream.
//
//ndbridge:export
func (s *Stream) Handle() uint64 { return uint64(s.stream.Handle()) }

// Copy queues a copy.
//
//ndbridge:export src=readonly
func (s *Stream) Copy(dst, src *ndarray.Array) error { return s.stream.Copy(dst, src) }

// Use puts the stream after the arrays' work, and their later work after the stream.
// Python calls it at both ends of a block.
//
//ndbridge:export
func (s *Stream) Use(arrays []*ndarray.Array) error { return s.stream.Use(nil, arrays...) }

// Record returns an event after the work so far.
//
//ndbridge:export
func (s *Stream) Record() (*Event, error) {
	event, err := s.stream.Record()
	if err != nil {
		return nil, err
	}
	return &Event{event}, nil
}

// Wait makes later work wait for an event.
//
//ndbridge:export
func (s *Stream) Wait(event *Event) error { return s.stream.Wait(event.event) }

// Synchronize waits for the work so far.
//
//ndbridge:export
func (s *Stream) Synchronize() error { return s.stream.Synchronize() }

// IsDone reports whether all the work has ended.
//
//ndbridge:export
func (s *Stream) IsDone() (bool, error) { return s.stream.IsDone() }

// Close ends the use of the stream.
func (s *Stream) Close() error { return s.stream.Close() }

// Event is a point in a stream's work, from Stream.record.
type Event struct{ event *cuda.Event }

// Synchronize waits for the work before the event.
func (e *Event) Synchronize() error { return e.event.Synchronize() }

// IsDone reports whether the work before the event has ended.
func (e *Event) IsDone() (bool, error) { return e.event.IsDone() }

// Close destroys the event.
func (e *Event) Close() error { return e.event.Close() }
