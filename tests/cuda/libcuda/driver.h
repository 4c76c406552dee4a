// What every driver call shares: the lock, contexts, handles, capture and injected faults.
#pragma once

#include <unistd.h>

#include <mutex>

#include "ptx.h"

constexpr uintptr_t first_context = 0x100;
constexpr unsigned global_mode = 0, relaxed_mode = 2;
constexpr int usual_shared_bytes = 48 << 10, max_shared_bytes = 227 << 10;

inline long setting(const char *name, long otherwise) {
  const char *text = getenv(name);
  return text ? atol(text) : otherwise;
}

struct Event {
  int device;
  bool timed;
  uint64_t recorded_at = 0;
  std::weak_ptr<Capture> capture{};  // Where it was last recorded. The clock is then that one's.
  bool captured = false;
  Clock clock{};
};

// Plain data, since calls may come while a thread is ending.
struct Thread {
  std::array<uintptr_t, 16> contexts;
  size_t depth;
  std::array<uintptr_t, 8> streams;  // The per-thread stream of each device.
  unsigned capture_mode;
  bool in_callback, in_runtime;
};
inline thread_local Thread thread;

struct Driver {
  std::mutex lock;
  pid_t started_in = 0;
  int devices = int(setting("CUDASIM_DEVICES", 2));
  bool free_waits = setting("CUDASIM_FREE_WAITS", 0);
  bool concurrent_managed = setting("CUDASIM_CONCURRENT_MANAGED", 1);
  std::array<int, 8> retained{};
  std::array<uintptr_t, 8> legacy{};
  uintptr_t last_handle = 0x1000;
  std::map<uintptr_t, Event> events;
  std::map<uintptr_t, Graph> graphs;
  std::map<uintptr_t, Module> modules;
  std::map<uintptr_t, std::weak_ptr<Kernel>> functions;
  std::map<std::string, long> counts;
  long calls = 0, failing_call = 0;
  int failure = 0;

  uintptr_t new_handle() { return last_handle += 16; }

  int ordinal(int device) const {
    if (device < 0 || device >= devices) throw Failure{invalid_device};
    return device;
  }

  int device_of(uintptr_t context) const {
    uintptr_t device = context - first_context;
    if (device >= retained.size() || !retained[device])
      misuse(invalid_context, "an unknown context");
    return int(device);
  }

  int current() const {
    if (!thread.depth) misuse(invalid_context, "a call with no current context");
    if (schedule.fault) throw Failure{schedule.fault};
    return device_of(thread.contexts[thread.depth - 1]);
  }

  uintptr_t new_stream(bool blocking) {
    uintptr_t id = new_handle();
    schedule.streams.emplace(id, Stream{id, current(), blocking});
    return id;
  }

  Stream &stream(uintptr_t handle) {
    if (handle <= 2) {
      uintptr_t &id = handle == 2 ? thread.streams[current()] : legacy[current()];
      handle = id ? id : id = new_stream(true);
    }
    auto found = schedule.streams.find(handle);
    if (found == schedule.streams.end() || found->second.destroyed)
      misuse(invalid_handle, "an unknown or destroyed stream");
    return found->second;
  }

  // A stream that is about to be used, with the order that the legacy stream implies.
  Stream &ordered(uintptr_t handle, bool may_be_foreign = false) {
    Stream &s = stream(handle);
    if (s.device != current() && !may_be_foreign)
      misuse(invalid_handle, "a stream of another context");
    uintptr_t legacy_id = legacy[s.device];
    if (s.id == legacy_id) {
      for (auto &[id, other] : schedule.streams) {
        if (other.device != s.device || !other.blocking) continue;
        if (other.capture) break_capture(*other.capture, capture_implicit);
        s.clock.merge(other.clock);
      }
    } else if (s.blocking && legacy_id) {
      s.clock.merge(schedule.streams.at(legacy_id).clock);
    }
    return s;
  }

  Event &event(uintptr_t handle) {
    auto found = events.find(handle);
    if (found == events.end()) misuse(invalid_handle, "an unknown or destroyed event");
    return found->second;
  }

  Graph &graph(uintptr_t handle) {
    auto found = graphs.find(handle);
    if (found == graphs.end()) misuse(invalid_value, "an unknown or destroyed graph");
    return found->second;
  }

  [[noreturn]] static void break_capture(Capture &capture, int code) {
    capture.broken = true;
    throw Failure{code};
  }

  // Calls that a capture forbids, by its mode and by that of the calling thread.
  static void unsafe_during_capture() {
    if (thread.capture_mode == relaxed_mode) return;
    for (auto &[id, s] : schedule.streams) {
      if (!s.capture || s.capture->mode == relaxed_mode) continue;
      if (s.capture->began_on == std::this_thread::get_id() ||
          (s.capture->mode == global_mode && thread.capture_mode == global_mode))
        break_capture(*s.capture, capture_unsupported);
    }
  }

  static Clock queued_work(int device) {
    Clock clock;
    for (auto &[id, s] : schedule.streams)
      if (s.device == device) clock.merge(s.clock);
    return clock;
  }

  // To ask for a whole context's work is an error in any mode while part of it is captured.
  static Clock all_work(int device) {
    for (auto &[id, s] : schedule.streams)
      if (s.device == device && s.capture) break_capture(*s.capture, capture_unsupported);
    return queued_work(device);
  }
};

inline Driver &driver = *new Driver;

// A call that undoes something takes effect even when it is made to fail, so that
// whatever a test finds left over is the caller's fault.
enum class Call { ordinary, first, undoing };

inline unsigned call(const char *name, const std::function<void()> &body,
                     Call kind = Call::ordinary) {
  if (thread.in_callback) {
    violation(std::string(name) + " in a host callback");
    return not_permitted;
  }
  if (driver.started_in ? driver.started_in != getpid() : kind != Call::first)
    return not_initialized;
  std::lock_guard<std::mutex> held(driver.lock);
  driver.counts[name]++;
  int injected = !thread.in_runtime && ++driver.calls == driver.failing_call ? driver.failure : 0;
  if (injected && kind != Call::undoing) return injected;
  int result = injected;
  if (!driver.concurrent_managed) memory.protect_managed(PROT_READ | PROT_WRITE);
  try {
    schedule.drift();
    body();
  } catch (Failure failure) {
    result = failure.code;
  }
  if (!driver.concurrent_managed && !schedule.idle()) memory.protect_managed(PROT_NONE);
  return result;
}

#define CALL(...) return call(__func__, [&] { __VA_ARGS__; })
#define UNDO(...) return call(__func__, [&] { __VA_ARGS__; }, Call::undoing)
