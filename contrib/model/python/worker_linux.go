package python

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray"
	"github.com/ndbridge/ndbridge/ndarray/memory"
)

// A small tensor is copied through the tray, a segment that every call reuses, so that keeping
// it costs no descriptor. Any other has a segment to itself. worker.py lists the messages.
const (
	trayBytes = 1 << 20
	smallSize = 64 << 10
	inTray    = 0 // The tray's segment number.
)

// worker runs calls in a process, one at a time. Only kill may be called from other goroutines.
type worker struct {
	*process
	signature engine.Signature
	version   *version
	segments  *segments
	tray      *ndarray.Array
	trayData  []byte
	lent      map[int64]*ndarray.Array // Inputs that Python may still hold, by segment number.
}

// reply is any message from a worker.
type reply struct {
	files
	Error      string
	Refused    string // The input that Error is about, if the function was not called.
	Parameters []model.Spec
	AnyName    bool
	Outputs    []output
	Released   []int64
}

type output struct {
	Name, DType string
	Shape       []int64
	Offset      int64 // In the tray, or -1 if the output waits for a segment.
}

func (w *worker) greet() (err error) {
	hello, err := w.await()
	if err != nil {
		return err
	}
	w.signature = engine.Signature{In: hello.Parameters, AnyInput: hello.AnyName}
	if w.tray, err = memory.EmptyShared([]int64{trayBytes}, dlpack.Uint8); err != nil {
		return err
	}
	if w.trayData, err = ndarray.Data[byte](w.tray); err != nil {
		return err
	}
	file, _, err := memory.SharedFile(w.tray)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.send(file, "tray", inTray, smallSize)
}

// stop ends the process, and only then frees what it could reach.
func (w *worker) stop() {
	w.process.stop()
	_ = w.segments.pool.Close()
	w.tray.Close()
	for _, a := range w.lent {
		a.Close()
	}
}

// await returns the next reply, or the exception in it.
func (w *worker) await() (r reply, err error) {
	if err := w.receive(&r); err != nil {
		return r, err
	}
	for _, id := range r.Released {
		w.lent[id].Close()
		delete(w.lent, id)
	}
	if r.Loaded != nil {
		if err := w.version.admit(r.files); err != nil {
			w.kill()
			return r, lostf("%w", err)
		}
	}
	switch text := strings.TrimSpace(r.Error); {
	case text == "":
		return r, nil
	case r.Refused != "":
		return r, engine.InputError(r.Refused, fmt.Errorf("%w: %s", ndarray.ErrDType, text))
	case w.tray == nil: // It has not started.
		return r, errors.New(text)
	default:
		return r, engine.Mark(model.ErrFailed, errors.New(text))
	}
}

// unmapStale has the worker let go of the segments that no call will name again.
func (w *worker) unmapStale() error {
	if stale := w.segments.takeStale(); stale != nil {
		return w.send(nil, "unmap", stale)
	}
	return nil
}

// call runs the function.
func (w *worker) call(j *job) (model.Tensors, error) {
	if err := w.unmapStale(); err != nil {
		return nil, err
	}
	described, err := w.placeInputs(j)
	if err != nil {
		return nil, err
	}
	if err := w.send(nil, "call", described); err != nil {
		return nil, err
	}
	r, err := w.await()
	if err != nil {
		return nil, err
	}
	outputs := make(model.Tensors, len(r.Outputs))
	if err := w.takeOutputs(outputs, r.Outputs); err != nil {
		_ = outputs.Close()
		return nil, withoutRetry(err)
	}
	return outputs, nil
}

// withoutRetry is for a failure after the function has run, which must not run twice.
func withoutRetry(err error) error {
	if errors.Is(err, errUnread) {
		return lostf("the worker ended while it handed over its outputs")
	}
	return err
}

// placeInputs puts the inputs in shared memory, and returns where they are.
func (w *worker) placeInputs(j *job) ([][6]any, error) {
	j.reading.Lock()
	defer j.reading.Unlock()
	if err := j.ctx.Err(); err != nil {
		return nil, err
	}
	described := make([][6]any, 0, len(j.inputs))
	lending := map[int64]*ndarray.Array{}
	var used int64
	for name, a := range j.inputs {
		var id, offset int64
		var err error
		if size := a.NumBytes(); size <= smallSize && used+size <= trayBytes {
			id, offset, used = inTray, used, used+size
			err = a.CopyToBytes(w.trayData[offset:used])
		} else {
			var shared *ndarray.Array
			shared, id, offset, err = w.share(a)
			lending[id] = shared
		}
		if err != nil {
			for _, shared := range lending {
				shared.Close()
			}
			return nil, engine.InputError(name, err)
		}
		described = append(described, [6]any{name, a.DType().String(), append([]int64{}, a.Shape()...), id, offset, a.NumBytes()})
	}
	for id, shared := range lending {
		w.lent[id] = shared
	}
	return described, nil
}

// share has the worker map a, if that is row-major in shared memory, and otherwise a copy.
// The caller closes the array that it returns, even with an error.
func (w *worker) share(a *ndarray.Array) (shared *ndarray.Array, id, offset int64, err error) {
	if a.Device() == dlpack.CPU() && a.IsContiguous() && a.IsAligned(a.DType().Bits()/8) {
		if file, offset, err := memory.SharedFile(a); err == nil {
			defer file.Close()
			id, _ = w.segments.number(nil)
			shared, err = a.Retain()
			return shared, id, offset, cmp.Or(err, w.send(file, "map", id, true))
		}
	}
	if shared, id, err = w.allocate(a.Shape(), a.DType()); err == nil {
		err = ndarray.Copy(shared, a)
	}
	return shared, id, 0, err
}

// allocate returns a pooled array that the worker has mapped.
func (w *worker) allocate(shape []int64, dtype dlpack.DType) (*ndarray.Array, int64, error) {
	a, err := w.segments.empty(shape, dtype)
	if err != nil {
		return nil, 0, err
	}
	t, _ := a.Tensor() // It is open, and on the CPU.
	id, known := w.segments.number(t.Context)
	if known {
		return a, id, nil
	}
	file, _, err := memory.SharedFile(a)
	if err == nil {
		defer file.Close()
		err = w.send(file, "map", id, false)
	}
	if err != nil {
		w.kill() // It lacks a segment that is now on record.
		a.Close()
		return nil, 0, err
	}
	return a, id, nil
}

// takeOutputs fills outputs, which the caller closes if it fails.
func (w *worker) takeOutputs(outputs model.Tensors, described []output) error {
	var waiting []int64
	for _, out := range described {
		dtype, err := dlpack.ParseDType(out.DType)
		if err == nil && out.Offset >= 0 {
			outputs[out.Name], err = w.copyFromTray(out, dtype)
		} else if err == nil {
			var id int64
			outputs[out.Name], id, err = w.allocate(out.Shape, dtype)
			waiting = append(waiting, id)
		}
		if err != nil {
			_ = w.fill([]int64{}) // So that it lets go of the outputs, and of inputs among them.
			return engine.OutputError(out.Name, err)
		}
	}
	if waiting == nil {
		return nil
	}
	return w.fill(waiting)
}

func (w *worker) fill(segments []int64) error {
	if err := w.send(nil, "fill", segments); err != nil {
		return err
	}
	_, err := w.await()
	return err
}

func (w *worker) copyFromTray(out output, dtype dlpack.DType) (*ndarray.Array, error) {
	a, err := ndarray.Empty(out.Shape, dtype, dlpack.CPU())
	if err != nil {
		return nil, err
	}
	if a.NumBytes() > trayBytes-out.Offset {
		return a, fmt.Errorf("%w: it lies outside the shared memory", ndarray.ErrMalformed)
	}
	return a, a.CopyFromBytes(w.trayData[out.Offset:][:a.NumBytes()])
}
