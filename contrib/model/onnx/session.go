//go:build cgo && unix

package onnx

// #include "api.h"
import "C"

import (
	"errors"
	"os"
	"sync"
	"unsafe"

	"github.com/ndbridge/ndbridge/contrib/model"
	"github.com/ndbridge/ndbridge/contrib/model/internal/engine"
	"github.com/ndbridge/ndbridge/dlpack"
)

// session is a loaded model.
type session struct {
	engine.Signature
	gate            engine.Gate
	handle          *C.OrtSession
	gpu             *gpu // Nil on the CPU.
	inputs, outputs []port
	names           steps // Holds the ports' names in C.
	metadata        Metadata
	calls           sync.Pool
}

func open(from source, s settings) (model.Model, error) {
	if from.data == nil {
		if _, err := os.Stat(from.path); err != nil {
			return nil, err
		}
	}
	if err := library.Load(s.library); err != nil {
		return nil, err
	}
	m := &session{}
	m.calls.New = func() any { return &call{tensors: make([]C.ndb_ort_tensor, len(m.inputs)+len(m.outputs)+1)} }
	openSessions.Add(1)
	err := m.load(from, s)
	if err == nil {
		err = errors.Join(m.describeInputs(), m.describeOutputs(s.outputs), m.readMetadata())
	}
	if err == nil && m.gpu != nil {
		err = m.placePorts()
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *session) load(from source, chosen settings) error {
	options, tune, release, err := chosen.tuning.newOptions()
	if err != nil {
		return err
	}
	defer release()
	var s steps
	defer s.end()
	s.do(C.ortAddCustomOpDomain(options, goOperators))
	s.do(C.ortSetIntraOpNumThreads(options, C.int(chosen.threads)))
	if !s.do(C.ortAddSessionConfigEntry(options, s.text("session.use_env_allocators"), s.text("1"))) {
		return s.err
	}
	if chosen.device != dlpack.CPU() {
		m.gpu = new(gpu)
		if err := m.gpu.attach(options, chosen.device); err != nil {
			return err
		}
	}
	if err := tune(); err != nil {
		return err
	}
	return m.gpu.within(func([]dlpack.Tensor) error { return m.create(from, options) })
}

func (m *session) create(from source, options *C.OrtSessionOptions) error {
	var s steps
	defer s.end()
	var handle *C.OrtSession
	if from.data == nil {
		s.do(C.ortCreateSession(environment, s.text(from.path), options, &handle))
	} else {
		s.do(C.ortCreateSessionFromArray(environment, unsafe.Pointer(&from.data[0]), C.size_t(len(from.data)), options, &handle))
	}
	m.handle = handle
	return s.err
}

// Close leaves the outputs valid, since their memory is not the session's.
func (m *session) Close() (err error) {
	m.gate.Close(func() {
		err = m.gpu.close(func() { C.ortReleaseSession(m.handle) })
		m.names.end()
		openSessions.Add(-1)
		largeBlocks.Clear()
	})
	return engine.Wrap("onnx: close", err)
}

// Metadata serves [MetadataOf].
func (m *session) Metadata() Metadata { return m.metadata }

func (m *session) readMetadata() error {
	var s steps
	defer s.end()
	var from *C.OrtModelMetadata
	if !s.do(C.ortSessionGetModelMetadata(m.handle, &from)) {
		return s.err
	}
	defer C.ortReleaseModelMetadata(from)
	allocator := C.ndb_ort_default_allocator
	var producer, graph, domain, description *C.char
	var keys **C.char
	var version, count C.int64_t
	s.do(C.ortModelMetadataGetProducerName(from, allocator, &producer))
	s.do(C.ortModelMetadataGetGraphName(from, allocator, &graph))
	s.do(C.ortModelMetadataGetDomain(from, allocator, &domain))
	s.do(C.ortModelMetadataGetDescription(from, allocator, &description))
	s.do(C.ortModelMetadataGetVersion(from, &version))
	s.do(C.ortModelMetadataGetCustomMetadataMapKeys(from, allocator, &keys, &count))
	m.metadata = Metadata{s.take(producer), s.take(graph), s.take(domain), s.take(description), int64(version), map[string]string{}}
	for _, key := range unsafe.Slice(keys, count) {
		var value *C.char
		s.do(C.ortModelMetadataLookupCustomMetadataMap(from, allocator, key, &value))
		m.metadata.Properties[s.take(key)] = s.take(value)
	}
	s.free(unsafe.Pointer(keys))
	return s.err
}
