// Package call runs exported Go functions for Python and C.
//
// It is for the code that the same release's "ndbridge build" generates, and for
// nothing else: its API may change in any release. That code lies in the user's
// module, which is why the package cannot be internal. include/private/call.h
// gives the C side.
package call

/*
#cgo CFLAGS: -I${SRCDIR}/../../include
#cgo LDFLAGS: -ldl
#include <stdlib.h>

#include "private/call.h"

static inline int poll_caller(ndb_call *call) { return call->poll(call); }
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/cbridge/internal/cabi"
	_ "github.com/ndbridge/ndbridge/include" // The header above.
	"github.com/ndbridge/ndbridge/internal/checked"
	"github.com/ndbridge/ndbridge/internal/panics"
)

// Function describes one exported function.
type Function struct {
	Key        string  // See include/private/call.h.
	Name       string  // For messages.
	Params     []Param // Then one more for each field of a struct that has a pattern.
	Symbols    int     // How many names of lengths the patterns use.
	ResultSize int
	Operator   *Operator // Nil unless it declares results.
	// Body reads the arguments and, if the call is then [Call.Ready], runs the
	// function and writes its results.
	Body func(*Call)

	spinner spinner // For callers that wait for another goroutine to run it.
}

// Param describes a parameter.
type Param struct {
	Name    string
	Pattern []Axis // Nil allows every shape.
	IsList  bool   // Whether it is a slice of Outs.
	Result  int    // Which of an operator's results it is, counting from 1.
	Batched bool   // Whether its leading ... can take a batch. See [Operator.TakesBatch].
}

// functions is written only while packages initialise. Its first entry stands
// for a function that was not found.
var functions = []*Function{{Body: func(c *Call) {
	c.fail(fmt.Errorf("the library lacks this function: build it again: %w", errors.ErrUnsupported))
}}}

// Register makes functions callable. Call it from init.
func Register(exported ...*Function) { functions = append(functions, exported...) }

//export ndbGoFind
func ndbGoFind(key *C.char) C.uintptr_t {
	want := C.GoString(key)
	for i, f := range functions {
		if f.Key == want {
			return C.uintptr_t(i)
		}
	}
	return 0
}

// Call is the state of one call. It is recycled.
type Call struct {
	function *Function
	frame    *frame
	canceled <-chan struct{} // Nil unless the caller has started the call, and does not wait in it.
	err      error
	lengths  []binding
	groups   []group
	tensors  *tensorArguments
	writes   bool // Whether any tensor is an Out.
	loans
	callbacks *callbacks // Nil unless the function has any.
	owned     *owned     // Nil unless this reads the results of a callback.
	results   *request
	operation operation
	gpu       gpuCall
}

type frame C.ndb_call

var calls = sync.Pool{New: func() any { return &Call{tensors: newTensorArguments(), results: new(request)} }}

//export ndbGoCall
func ndbGoCall(request *C.ndb_call) C.ndb_status { return serve(request, nil) }

func serve(request *C.ndb_call, canceled <-chan struct{}) C.ndb_status {
	c := calls.Get().(*Call)
	c.function, c.frame, c.canceled = functions[request.function], (*frame)(request), canceled
	checked.CatchFaults()
	var err error
	if c.function.Operator == nil {
		err = c.perform()
	} else {
		err = c.operate()
	}
	var status C.ndb_status
	if err != nil {
		status = c.frame.report(err)
	}
	calls.Put(c)
	return status
}

// perform calls the function once, and leaves c ready for another call.
func (c *Call) perform() error {
	checked.Sync()
	c.run()
	err := c.finish()
	checked.Sync()
	c.reset()
	return err
}

func (c *Call) reset() {
	c.err, c.writes, c.results.lends = nil, false, false
	c.lengths, c.groups, c.tensors.list = c.lengths[:0], c.groups[:0], c.tensors.list[:0]
}

func (c *Call) recycle() {
	c.reset()
	calls.Put(c)
}

// unbindLengths makes room for the value of each name in the patterns.
func (c *Call) unbindLengths() {
	for range c.function.Symbols {
		c.lengths = append(c.lengths, binding{})
	}
}

// run calls the function's body, and makes a panic the call's error.
func (c *Call) run() {
	defer func() {
		if cause := recover(); cause != nil {
			c.err = panics.New(cause)
		}
	}()
	c.unbindLengths()
	c.results.reset(c.function.ResultSize)
	c.function.Body(c)
}

// finish hands the results to the caller, or frees them.
func (c *Call) finish() error {
	if c.callbacks != nil {
		c.results.overrule(c.callbacks.end())
		c.callbacks = nil
	}
	c.tensors.endLoan()
	if isClosed(c.canceled) { // Nobody will take the results.
		c.fail(errInterrupted)
	}
	c.results.fail(c.err)
	if c.gpu.visit != nil {
		c.results.fail(protect(c.leaveGPU))
	}
	// The last reference to an array may go here, and run a user's FreeData.
	c.results.fail(c.release())
	err := c.results.deliver(c.frame.results)
	if bad, ok := err.(*badResult); ok { //nolint:errorlint // Results never wraps one.
		return bad.from(c.function)
	}
	return err
}

func (c *Call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// OK reports whether nothing has been refused so far.
func (c *Call) OK() bool { return c.err == nil }

// Ready reports whether the arguments that were read are fit for the function.
func (c *Call) Ready() bool {
	if c.writes && c.err == nil {
		c.checkOverlap()
	}
	if c.callbacks != nil {
		c.callbacks.objects = slices.Clone(c.objects)
	}
	return c.err == nil
}

// Results returns where a function that is called directly puts its results.
func (c *Call) Results() *Results { return &c.results.Results }

// Run calls a function that takes a context, which ends when it returns.
func (c *Call) Run(function func(context.Context, *Results)) {
	if c.frame.poll == nil && c.canceled == nil {
		ctx, cancel := c.context()
		defer cancel()
		c.callbacks.cancelOnFailure(cancel)
		function(ctx, c.Results())
		c.results.explain(ctx)
		return
	}
	// This thread must stay free to look for signals, and to return if the function does not.
	j := c.newJob()
	j.function, c.results.job = function, j
	spin := spinForRunning
	if !workers.offer(c.results) {
		go work(c.results)
		spin = spinForWaking
	}
	c.receive(j, spin)
}

const (
	statusFailed   cabi.Status = C.NDB_ERR_FAILED
	statusForked   cabi.Status = C.NDB_ERR_FORKED
	statusOS       cabi.Status = C.NDB_ERR_OS
	statusCanceled cabi.Status = C.NDB_ERR_CANCELED
	statusOverflow cabi.Status = C.NDB_CALL_OVERFLOW
)

// reply is the caller's answer to a poll.
type reply int

const goOn reply = C.NDB_CALL_GO_ON

// ask polls the caller. Tests replace it, since they cannot define a C function.
var ask = func(f *frame) reply { return reply(C.poll_caller((*C.ndb_call)(f))) }

func (f *frame) report(err error) C.ndb_status {
	failure := describe(err)
	f.message, f.path, f.os_error = cString(failure.message), nil, C.int32_t(failure.errno)
	f.callback_failure = C.uint32_t(failure.callback)
	if failure.path != "" {
		f.path = cString(failure.path)
	}
	return C.ndb_status(failure.status)
}

// cString is C.CString, but gives nil when memory has run out.
func cString(s string) *C.char {
	data := allocate(len(s)+1, 1)
	if data != nil {
		copy(unsafe.Slice((*byte)(data), len(s)), s)
	}
	return (*C.char)(data)
}

func allocate(count, size int) unsafe.Pointer { return C.calloc(C.size_t(count), C.size_t(size)) }

func free(data unsafe.Pointer) { C.free(data) }

// protect returns what f does, or its panic.
func protect(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = panics.New(cause)
		}
	}()
	return f()
}
