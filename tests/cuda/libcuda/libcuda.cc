// A simulated CUDA driver, for tests only. ../README.md says what it models.
// These are the calls that ndbridge makes, and those that steer the simulation.
#include <utility>

#include "driver.h"
#include "private/cuda_driver.h"

namespace {

void copy(uintptr_t dst, uintptr_t src, size_t size, CUstream stream) {
  Stream &s = driver.ordered(stream);
  // Pageable memory is read and written as late as the rest: a real driver may do so too.
  bool known_dst = memory.find(dst), known_src = memory.find(src);
  schedule.enqueue(s, [=] {
    char *from = known_src ? memory.touch(src, size, false) : reinterpret_cast<char *>(src);
    memcpy(known_dst ? memory.touch(dst, size, true) : reinterpret_cast<char *>(dst), from, size);
  });
}

uintptr_t on_device(CUdeviceptr address) {
  if (!memory.find(address)) misuse(invalid_value, "not a device address");
  return address;
}

uintptr_t on_host(const void *address) {
  Allocation *a = memory.find(uintptr_t(address));
  if (a && a->kind == Kind::device) misuse(invalid_value, "not a host address");
  return uintptr_t(address);
}

template <class Word>
void fill(CUdeviceptr dst, Word value, size_t count, CUstream stream) {
  if (on_device(dst) % sizeof value) misuse(invalid_value, "a misaligned fill");
  schedule.enqueue(driver.ordered(stream), [=] {
    std::fill_n(reinterpret_cast<Word *>(memory.touch(dst, count * sizeof value, true)), count,
                value);
  });
}

uintptr_t allocate(Kind kind, size_t size) {
  driver.unsafe_during_capture();
  return memory.allocate(kind, driver.current(), size);
}

void release(uintptr_t address, bool pinned) {
  driver.unsafe_during_capture();
  driver.current();
  Allocation *a = memory.find(address);
  static long slow_frees = setting("CUDASIM_SLOW_FREES", 0);
  if (a && (driver.free_waits || slow_frees-- > 0)) {
    schedule.force(driver.queued_work(a->device));
    schedule.host.merge(driver.queued_work(a->device));
  }
  memory.release(address, pinned);
}

// Both ends of the life of stream-ordered memory count as writes on the stream.
void spoil(uintptr_t address, size_t size) {
  memset(memory.touch(address, size, true), poison, std::min(size, size_t{1} << 20));
}

uintptr_t allocate_in_order(size_t size, Stream &s) {
  uintptr_t address = memory.allocate(Kind::device, s.device, size);
  memory.find(address)->in_graph = bool(s.capture);
  schedule.enqueue(s, [=] { spoil(address, size); });
  return address;
}

// A graph keeps its addresses, for the next replay.
void release_in_order(uintptr_t address, Stream &s) {
  schedule.enqueue(s, [=, size = memory.find(address)->size] {
    spoil(address, size);
    if (memory.find(address)->in_graph) return;
    memory.find(address)->accesses.clear();
    memory.release(address, false);
  });
}

void await(const Clock &clock, bool block) {
  driver.unsafe_during_capture();
  if (block) schedule.synchronize(clock);
  if (!schedule.reached(clock)) throw Failure{not_ready};
}

void await_stream(CUstream stream, bool block) {
  Stream &s = driver.ordered(stream);
  if (s.capture) driver.break_capture(*s.capture, capture_unsupported);
  await(s.clock, block);
}

void await_event(CUevent event, bool block) {
  Event &e = driver.event(event);
  if (auto capture = e.capture.lock()) driver.break_capture(*capture, captured_event);
  if (e.captured) throw Failure{invalid_value};
  await(e.clock, block);
}

void wait_for(Stream &s, const Event &e) {
  auto capture = e.capture.lock();
  if (!capture) {
    if (e.captured) throw Failure{invalid_value};
    if (s.capture && e.recorded_at) driver.break_capture(*s.capture, capture_isolation);
    return s.clock.merge(e.clock);
  }
  if (s.id == driver.legacy[s.device]) driver.break_capture(*capture, capture_implicit);
  if (s.capture && s.capture != capture) driver.break_capture(*capture, capture_merge);
  if (!std::exchange(s.capture, capture)) s.step_in_capture();
  s.captured.merge(e.clock);
}

void record(CUevent event, int device, const Clock &clock, std::shared_ptr<Capture> capture = {}) {
  Event &e = driver.event(event);
  if (e.device != device) misuse(invalid_handle, "an event of another context");
  e = {device, e.timed, ++schedule.moment, capture, capture != nullptr, clock};
}

// XLA learns that work has ended from callbacks alone. For it, each one comes due by itself after
// a delay, and counts as a wait by the host.
void queue_callback(Stream &s, void (*function)(void *), void *data) {
  static std::chrono::milliseconds delay(setting("CUDASIM_CALLBACK_DELAY_MS", 0));
  schedule.enqueue(s, [=] {
    if (delay.count()) schedule.host.merge(schedule.running->after);
    std::thread([=] {
      thread.in_callback = true;
      function(data);
    }).join();
  });
  if (!delay.count() || s.capture) return;
  std::thread([id = s.id, tick = s.queued] {
    std::this_thread::sleep_for(delay);
    std::lock_guard<std::mutex> held(driver.lock);
    if (schedule.streams.count(id)) schedule.force(Clock{{{id, tick}}});
  }).detach();
}

int attribute(CUdevice_attribute which) {
  // clang-format off
  static const std::map<CUdevice_attribute, int> values = {
      {1, 1024},                // Threads in a block, and along each of its axes.
      {2, 1024}, {3, 1024}, {4, 64},
      {5, 0x7fffffff},          // Blocks along each axis.
      {6, 65535}, {7, 65535},
      {8, usual_shared_bytes},  // Shared memory for a block.
      {10, 32},                 // Threads in a warp.
      {12, 65536},              // Registers for a block.
      {13, 1000000},            // The clock, in kHz.
      {16, 1},                  // Multiprocessors.
      {19, 1},                  // It can map host memory.
      {36, 1000000},            // The memory's clock, and the width of its bus.
      {37, 4096},
      {38, 32 << 20},           // The L2 cache.
      {39, 2048},               // Threads on a multiprocessor.
      {41, 1},                  // Addresses are unified.
      {75, 9},                  // The major compute capability.
      {81, 228 << 10},          // Shared memory and registers on a multiprocessor.
      {82, 65536},
      {83, 1},                  // It has managed memory.
      {89, driver.concurrent_managed},
      {97, max_shared_bytes},   // Shared memory for a block that opts in.
      {102, 1}};                // It can reserve and map addresses.
  // clang-format on
  return values.count(which) ? values.at(which) : 0;
}

thread_local char last_unsupported[160] = "not simulated";

unsigned describe(CUresult error, const char **text, const char *unknown) {
  static const std::map<CUresult, const char *> names = {{1, "CUDA_ERROR_INVALID_VALUE"},
                                                         {2, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                         {218, "CUDA_ERROR_INVALID_PTX"},
                                                         {500, "CUDA_ERROR_NOT_FOUND"},
                                                         {801, "CUDA_ERROR_NOT_SUPPORTED"}};
  if (setting("CUDASIM_INIT_ERROR", 0) == 34) return 34;
  *text = names.count(error) ? names.at(error) : unknown;
  return 0;
}

}  // namespace

// What no test has collected with cudasim_finish.
[[gnu::destructor]] static void report_violations() {
  if (driver.started_in == getpid() && !violations.empty())
    fprintf(stderr, "cudasim: the simulated GPU was misused:\n%s", violations.c_str());
}

extern "C" {

// These make a definition that differs from ndbridge's declaration an error.
#define DECLARE(name, parameters, ...) CUresult name parameters;
NDB_CUDA_INNER_FUNCTIONS(DECLARE)
NDB_CUDA_FUNCTIONS(DECLARE)
NDB_CUDA_OPTIONAL_FUNCTIONS(DECLARE)

CUresult cuInit(unsigned) {
  auto start = [] {
    if (int code = int(setting("CUDASIM_INIT_ERROR", 0))) throw Failure{code};
    driver.started_in = getpid();
    memory.capacity = setting("CUDASIM_MEMORY", long(memory.capacity));
  };
  return call(__func__, start, Call::first);
}

CUresult cuGetErrorName(CUresult error, const char **text) {
  return describe(error, text, "CUDA_ERROR_SIMULATED");
}
CUresult cuGetErrorString(CUresult error, const char **text) {
  if (error == not_supported) return *text = last_unsupported, 0;
  return describe(error, text, "simulated");
}
CUresult cuDriverGetVersion(int *version) { CALL(*version = 13020); }
CUresult cuDeviceGetCount(int *count) { CALL(*count = driver.devices); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { CALL(*device = driver.ordinal(ordinal)); }
CUresult cuDeviceGetName(char *name, int size, CUdevice of) {
  CALL(snprintf(name, size, "Simulated device %d", driver.ordinal(of)));
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice of) {
  CALL(driver.ordinal(of); *value = attribute(which));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  CALL(driver.retained[driver.ordinal(device)]++; *context = first_context + device);
}
CUresult cuDevicePrimaryCtxGetState(CUdevice of, unsigned *flags, int *active) {
  CALL(*flags = 0; *active = driver.retained[driver.ordinal(of)] > 0);
}
CUresult cuCtxGetCurrent(CUcontext *context) {
  CALL(*context = thread.depth ? thread.contexts[thread.depth - 1] : 0);
}
CUresult cuCtxPushCurrent_v2(CUcontext context) {
  CALL(driver.device_of(context); thread.contexts.at(thread.depth++) = context;
       driver.counts["contexts"]++);
}
CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  UNDO(*context = thread.contexts.at(--thread.depth); driver.counts["contexts"]--);
}
CUresult cuCtxSynchronize() { CALL(schedule.synchronize(driver.all_work(driver.current()))); }

CUresult cuMemAlloc_v2(CUdeviceptr *at, size_t size) { CALL(*at = allocate(Kind::device, size)); }
CUresult cuMemAllocManaged(CUdeviceptr *at, size_t size, unsigned) {
  CALL(*at = allocate(Kind::managed, size));
}
CUresult cuMemHostAlloc(void **at, size_t size, unsigned) {
  CALL(*at = reinterpret_cast<void *>(allocate(Kind::pinned, size)));
}
CUresult cuMemFree_v2(CUdeviceptr at) { UNDO(release(at, false)); }
CUresult cuMemFreeHost(void *at) { UNDO(release(uintptr_t(at), true)); }
CUresult cuMemAllocAsync(CUdeviceptr *at, size_t size, CUstream stream) {
  CALL(*at = allocate_in_order(size, driver.ordered(stream)));
}
CUresult cuMemFreeAsync(CUdeviceptr at, CUstream stream) {
  UNDO(release_in_order(on_device(at), driver.ordered(stream)));
}
CUresult cuMemGetInfo_v2(size_t *unused, size_t *total) {
  CALL(*total = memory.capacity; *unused = *total - memory.used(Kind::device, driver.current()));
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **values,
                                CUdeviceptr at) {
  return call(__func__, [&] {
    Allocation *a = memory.find(at);
    for (unsigned i = 0; i < count; i++) {
      int &value = *static_cast<int *>(values[i]);
      if (which[i] == 2) value = !a ? 0 : a->kind == Kind::pinned ? 1 : 2;
      if (which[i] == 8) value = a && a->kind == Kind::managed;
      if (which[i] == 9) value = a ? a->device : -2;
    }
  });
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dst, const void *src, size_t size, CUstream stream) {
  CALL(copy(on_device(dst), on_host(src), size, stream));
}
CUresult cuMemcpyDtoHAsync_v2(void *dst, CUdeviceptr src, size_t size, CUstream stream) {
  CALL(copy(on_host(dst), on_device(src), size, stream));
}
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream) {
  CALL(copy(on_device(dst), on_device(src), size, stream));
}
CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext to, CUdeviceptr src, CUcontext from,
                           size_t size, CUstream stream) {
  return call(__func__, [&] {
    if (memory.find(on_device(dst))->device != driver.device_of(to) ||
        memory.find(on_device(src))->device != driver.device_of(from))
      misuse(invalid_value, "a peer copy with the wrong contexts");
    copy(dst, src, size, stream);
  });
}
CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t count, CUstream stream) {
  CALL(fill(dst, value, count, stream));
}
CUresult cuMemsetD16Async(CUdeviceptr dst, unsigned short value, size_t count, CUstream stream) {
  CALL(fill(dst, value, count, stream));
}
CUresult cuMemsetD32Async(CUdeviceptr dst, unsigned value, size_t count, CUstream stream) {
  CALL(fill(dst, value, count, stream));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CALL(*stream = driver.new_stream(!(flags & 1)); driver.counts["streams"]++);
}
CUresult cuStreamDestroy_v2(CUstream stream) {
  UNDO(driver.stream(stream).destroyed = true; driver.counts["streams"]--);
}
CUresult cuStreamQuery(CUstream stream) { CALL(await_stream(stream, false)); }
CUresult cuStreamSynchronize(CUstream stream) { CALL(await_stream(stream, true)); }
// The current context may be the event's, as it is when XLA exports a copy from another GPU.
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  CALL(Event &e = driver.event(event);
       wait_for(driver.ordered(stream, e.device == driver.current()), e));
}
CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void *), void *data) {
  CALL(queue_callback(driver.ordered(stream), function, data));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return call(__func__, [&] {
    Stream &s = driver.stream(stream);
    *status = s.capture ? 1 + s.capture->broken : 0;
    if (stream > 1) return;
    for (auto &[id, other] : schedule.streams)
      if (other.capture && other.blocking && other.device == s.device)
        throw Failure{capture_implicit};
  });
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  auto exchange = [&] { std::swap(*mode, thread.capture_mode); };
  return call(__func__, exchange, *mode == relaxed_mode ? Call::ordinary : Call::undoing);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CALL(Event e{driver.current(), !(flags & 2)};
       driver.events.emplace(*event = driver.new_handle(), e));
}
CUresult cuEventDestroy_v2(CUevent event) { UNDO(driver.event(event); driver.events.erase(event)); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  CALL(Stream &s = driver.ordered(stream);
       record(event, s.device, s.capture ? s.captured : s.clock, s.capture));
}
CUresult cuEventQuery(CUevent event) { CALL(await_event(event, false)); }
CUresult cuEventSynchronize(CUevent event) { CALL(await_event(event, true)); }

// Makes the nth call from now fail with code. 0 cancels.
void cudasim_fail(long nth, int code) {
  std::lock_guard<std::mutex> held(driver.lock);
  driver.failing_call = nth ? driver.calls + nth : 0;
  driver.failure = code;
}

// Reports a function that is not modelled, on stderr and in the error's text.
CUresult cudasim_unsupported(const char *name) {
  snprintf(last_unsupported, sizeof last_unsupported, "%s is not simulated", name);
  fprintf(stderr, "cudasim: %s\n", last_unsupported);
  return not_supported;
}

// The simulated runtime brackets its calls with this, so that cudasim_fail passes over them.
void cudasim_in_runtime(bool inside) { thread.in_runtime = inside; }

// Starts a random schedule, or with 0 the laziest one.
void cudasim_seed(uint64_t seed) {
  std::lock_guard<std::mutex> held(driver.lock);
  schedule.adversarial = seed != 0;
  schedule.random.seed(seed);
}

// The calls so far to one function, or "calls" to all; "queued" operations that have not run;
// or the live "allocations", "events", "modules", "streams" or pushed "contexts".
long cudasim_count(const char *what) {
  std::lock_guard<std::mutex> held(driver.lock);
  auto &counts = driver.counts;
  counts["calls"] = driver.calls;
  counts["allocations"] =
      std::ranges::count_if(memory.allocations, [](auto &a) { return !a.second.in_graph; });
  counts["events"] = long(driver.events.size());
  counts["modules"] = long(driver.modules.size());
  counts["queued"] = 0;
  for (auto &[id, s] : schedule.streams) counts["queued"] += long(s.queue.size());
  return counts[what];
}

// Runs all queued work, then returns and forgets the violations and any kernel fault.
const char *cudasim_finish() {
  static std::string report;
  std::lock_guard<std::mutex> held(driver.lock);
  memory.protect_managed(PROT_READ | PROT_WRITE);
  for (auto &[id, s] : schedule.streams) schedule.force(s.clock);
  // Nothing is left to order, so the clocks can start afresh.
  std::erase_if(schedule.streams, [](auto &entry) { return entry.second.destroyed; });
  for (auto &[id, s] : schedule.streams) s.clock = {};
  for (auto &[id, event] : driver.events)
    if (!event.captured) event.clock = {};
  for (auto &[address, allocation] : memory.allocations) allocation.accesses.clear();
  schedule.host = {};
  schedule.fault = 0;
  report = std::exchange(violations, "");
  return report.c_str();
}
}
