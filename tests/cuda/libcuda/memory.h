// Device, pinned and managed memory, with every access by queued work checked.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "schedule.h"

enum class Kind { device, pinned, managed };

constexpr unsigned char poison = 0xdb;
constexpr int illegal_address = 700;

struct Access {
  uintptr_t begin, end;
  bool write;
  uintptr_t stream;
  uint64_t tick;
};

struct Allocation {
  Kind kind;
  int device;
  uintptr_t address;
  size_t size;
  char *backing;  // Elsewhere than `address` for device memory, which faults on the host.
  uint64_t born;
  bool registered = false;  // The caller's own pages, made pinned.
  bool in_graph = false;    // A captured graph owns it, for good.
  std::vector<Access> accesses{};
};

inline char *map_pages(size_t size, int protection) {
  void *pages = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw Failure{out_of_memory};
  return static_cast<char *>(pages);
}

struct Memory {
  size_t capacity = size_t{256} << 20;  // Of each device, and of pinned and managed memory.
  std::map<uintptr_t, Allocation> allocations;
  uintptr_t device_addresses = 0;

  size_t used(Kind kind, int device) const {
    size_t total = 0;
    for (auto &[address, a] : allocations)
      if (a.kind == kind && a.device == device && !a.registered && !a.in_graph) total += a.size;
    return total;
  }

  // The lowest free address, so that freed memory is reused at once.
  uintptr_t place(size_t size) {
    const size_t space = size_t{1} << 37;
    if (!device_addresses) device_addresses = uintptr_t(map_pages(space, PROT_NONE));
    uintptr_t at = device_addresses;
    for (auto next = allocations.lower_bound(at);
         next != allocations.end() && next->first < at + size; ++next)
      at = (next->first + next->second.size + 511) & ~uintptr_t{511};
    return at;
  }

  uintptr_t allocate(Kind kind, int device, size_t size) {
    if (size == 0) misuse(1, "an allocation of 0 bytes");
    if (size > capacity - used(kind, device)) throw Failure{out_of_memory};
    char *backing = map_pages(size, PROT_READ | PROT_WRITE);
    memset(backing, poison, std::min(size, size_t{1} << 20));
    uintptr_t address = kind == Kind::device ? place(size) : uintptr_t(backing);
    allocations.emplace(address,
                        Allocation{kind, device, address, size, backing, ++schedule.moment});
    return address;
  }

  void release(uintptr_t address, bool pinned) {
    auto found = allocations.find(address);
    if (found == allocations.end() || (found->second.kind == Kind::pinned) != pinned)
      misuse(1, "a free of something that is not such an allocation");
    for (Access &access : found->second.accesses)
      if (!schedule.host.covers(access.stream, access.tick))
        violation("memory was freed without waiting for work on it");
    if (!found->second.registered) munmap(found->second.backing, found->second.size);
    allocations.erase(found);
  }

  void protect_managed(int protection) {
    for (auto &[address, a] : allocations)
      if (a.kind == Kind::managed) mprotect(a.backing, a.size, protection);
  }

  Allocation *find(uintptr_t address) {
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return nullptr;
    Allocation &a = (--next)->second;
    return address < a.address + a.size ? &a : nullptr;
  }

  // The bytes behind an address, for the running operation.
  char *touch(uintptr_t address, size_t size, bool write) {
    const Operation &now = *schedule.running;
    Allocation *a = find(address);
    if (!a || a->born > now.issued) misuse(illegal_address, "work used freed or unknown memory");
    if (address + size > a->address + a->size) misuse(illegal_address, "work ran out of bounds");
    note(*a, {address, address + size, write, now.stream, now.tick}, now.after);
    return a->backing + (address - a->address);
  }

  // A stream's reads, or writes, within one operation are kept as one range.
  static void note(Allocation &a, Access access, const Clock &after) {
    Access *same = nullptr;
    auto ended = [](Access &old) { return schedule.host.covers(old.stream, old.tick); };
    for (Access &old : a.accesses) {
      if (old.stream == access.stream && old.tick == access.tick) {
        if (old.write == access.write) same = &old;
      } else if ((old.write || access.write) && old.begin < access.end && access.begin < old.end &&
                 !after.covers(old.stream, old.tick)) {
        violation("two streams used the same memory in no order");
      }
    }
    if (same) {
      same->begin = std::min(same->begin, access.begin);
      same->end = std::max(same->end, access.end);
      return;
    }
    if (a.accesses.size() > 32)
      a.accesses.erase(std::remove_if(a.accesses.begin(), a.accesses.end(), ended),
                       a.accesses.end());
    a.accesses.push_back(access);
  }
};

inline Memory &memory = *new Memory;
