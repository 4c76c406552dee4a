// The driver calls that only other libraries make, directly or through ../libcudart.
#include <dlfcn.h>

#include "driver.h"
#include "private/cuda_driver.h"

namespace {

char *bytes_at(uintptr_t address, bool known, size_t size, bool write) {
  return known ? memory.touch(address, size, write) : reinterpret_cast<char *>(address);
}

void check_range(uintptr_t address, size_t size) {
  Allocation *a = memory.find(address);
  if (!address || (a && size > a->address + a->size - address)) throw Failure{invalid_value};
}

// As documented, pageable memory has been read or written when the call returns.
void copy_anywhere(uintptr_t dst, uintptr_t src, size_t size, CUstream stream) {
  Stream &s = driver.ordered(stream);
  if (!size) return;
  check_range(dst, size);
  check_range(src, size);
  bool known_dst = memory.find(dst), known_src = memory.find(src);
  std::shared_ptr<char[]> staged;
  if (!known_src && known_dst && !s.capture) {
    staged.reset(new char[size]);
    memcpy(staged.get(), reinterpret_cast<char *>(src), size);
  }
  schedule.enqueue(s, [=] {
    char *from = staged ? staged.get() : bytes_at(src, known_src, size, false);
    memmove(bytes_at(dst, known_dst, size, true), from, size);
  });
  if (!known_dst && !s.capture) schedule.synchronize(s.clock);
}

void begin_capture(Stream &s, unsigned mode) {
  if (s.id == driver.legacy[s.device]) throw Failure{capture_unsupported};
  if (s.capture) throw Failure{illegal_state};
  uintptr_t id = driver.new_handle();
  s.capture.reset(new Capture{id, s.id, mode, std::this_thread::get_id()});
  driver.graphs[id] = {};
}

uintptr_t end_capture(Stream &origin) {
  std::shared_ptr<Capture> capture = origin.capture;
  if (!capture) throw Failure{illegal_state};
  if (capture->origin != origin.id) driver.break_capture(*capture, capture_unmatched);
  if (capture->mode != relaxed_mode && capture->began_on != std::this_thread::get_id())
    throw Failure{capture_wrong_thread};
  bool joined = origin.captured.ticks == capture->steps.ticks;
  for (auto &[id, s] : schedule.streams)
    if (s.capture == capture) s.capture = nullptr, s.captured = {};
  if (capture->broken) throw Failure{capture_invalidated};
  if (!joined) throw Failure{capture_unjoined};
  driver.graphs[capture->id] = std::move(capture->work);
  return capture->id;
}

}  // namespace

extern "C" {

// Finds the newest version of a function.
CUresult cuGetProcAddress_v2(const char *name, void **function, int, uint64_t, unsigned *status) {
  static void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = nullptr;
  for (const char *version : {"_v3", "_v2", ""})
    if (!*function) *function = dlsym(self, (std::string(name) + version).c_str());
  if (status) *status = !*function;
  return 0;
}

// The driver keeps no log, so the callback is never due.
CUresult cuLogsRegisterCallback(void *, void *, uintptr_t *handle) {
  if (handle) *handle = 1;
  return 0;
}
CUresult cuLogsUnregisterCallback(uintptr_t) { return 0; }

CUresult cuCtxSetCurrent(CUcontext context) {
  return call(__func__, [&] {
    if (context) driver.device_of(context);
    if (thread.depth) thread.depth--;
    if (context) thread.contexts[thread.depth++] = context;
  });
}
CUresult cuCtxGetDevice(CUdevice *device) {
  return call(__func__, [&] {
    if (!thread.depth) throw Failure{invalid_context};
    *device = driver.device_of(thread.contexts[thread.depth - 1]);
  });
}
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice of) {
  CALL(driver.ordinal(of); *bytes = memory.capacity);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream) {
  CALL(copy_anywhere(dst, src, size, stream));
}
CUresult cuMemHostRegister_v2(void *pages, size_t size, unsigned) {
  return call(__func__, [&] {
    driver.unsafe_during_capture();
    uintptr_t at = uintptr_t(pages);
    if (!at || !size) throw Failure{invalid_value};
    auto next = memory.allocations.lower_bound(at);
    if (memory.find(at) || (next != memory.allocations.end() && next->first < at + size))
      throw Failure{already_registered};
    memory.allocations.emplace(at, Allocation{Kind::pinned, driver.current(), at, size,
                                              static_cast<char *>(pages), ++schedule.moment, true});
  });
}
CUresult cuMemHostUnregister(void *pages) {
  return call(__func__, [&] {
    driver.unsafe_during_capture();
    Allocation *a = memory.find(uintptr_t(pages));
    if (!a || !a->registered) throw Failure{not_registered};
    schedule.synchronize(driver.queued_work(a->device));
    memory.release(uintptr_t(pages), true);
  });
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  CALL(*stream = driver.new_stream(!(flags & 1)); driver.stream(*stream).priority = priority;
       driver.counts["streams"]++);
}
CUresult cuStreamGetPriority(CUstream stream, int *priority) {
  CALL(*priority = driver.stream(stream).priority);
}
CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
  CALL(*flags = !driver.stream(stream).blocking);
}
CUresult cuStreamGetId(CUstream stream, uint64_t *id) { CALL(*id = driver.stream(stream).id); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  CALL(*context = first_context + driver.stream(stream).device);
}

// Time is not modelled: a microsecond passes with each operation or record that is issued.
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
  return call(__func__, [&] {
    for (CUevent handle : {start, end}) {
      Event &e = driver.event(handle);
      if (!e.timed || !e.recorded_at || e.captured) throw Failure{invalid_handle};
      if (!schedule.reached(e.clock)) throw Failure{not_ready};
    }
    *milliseconds = int64_t(driver.event(end).recorded_at - driver.event(start).recorded_at) / 1e3f;
  });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  CALL(begin_capture(driver.stream(stream), mode));
}
CUresult cuStreamEndCapture(CUstream stream, uintptr_t *graph) {
  CALL(*graph = 0; *graph = end_capture(driver.stream(stream)));
}
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, uint64_t *id,
                                   uintptr_t *graph, void **nodes, void **edges, size_t *count) {
  return call(__func__, [&] {
    Capture *capture = driver.stream(stream).capture.get();
    *status = capture ? 1 + capture->broken : 0;
    if (id) *id = capture ? capture->id : 0;
    if (graph) *graph = capture ? capture->id : 0;
    if (nodes) *nodes = nullptr;
    if (edges) *edges = nullptr;
    if (count) *count = 0;
  });
}
// Nodes can be counted, but have no handles.
CUresult cuGraphGetNodes(uintptr_t graph, void **nodes, size_t *count) {
  CALL(if (nodes) throw Failure{not_supported}; *count = driver.graph(graph).size());
}
CUresult cuGraphInstantiateWithFlags(uintptr_t *executable, uintptr_t graph, uint64_t) {
  CALL(Graph work = driver.graph(graph); driver.graphs[ *executable = driver.new_handle()] = work);
}
CUresult cuGraphLaunch(uintptr_t executable, CUstream stream) {
  CALL(for (auto &work : driver.graph(executable)) schedule.enqueue(driver.ordered(stream), work));
}
CUresult cuGraphDestroy(uintptr_t graph) { UNDO(driver.graph(graph); driver.graphs.erase(graph)); }
CUresult cuGraphExecDestroy(uintptr_t executable) { return cuGraphDestroy(executable); }
}
