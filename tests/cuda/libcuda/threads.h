// Runs a kernel, one thread after another.
#pragma once

#include <bit>
#include <cmath>

#include "ptx.h"

constexpr int misaligned_address = 716;

using Registers = std::vector<uint64_t>;
using Extent = std::array<unsigned, 3>;

// An integer of any width, extended to 64 bits.
inline uint64_t extend(uint64_t bits, Type type) {
  int unused = type.kind == 'p' ? 63 : 64 - 8 * type.bytes;
  return type.kind == 's' ? int64_t(bits << unused) >> unused : bits << unused >> unused;
}

inline double from_half(uint64_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31
                    ? (fraction ? NAN : INFINITY)
                    : ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
  return bits & 0x8000 ? -size : size;
}

inline uint64_t to_half(double value) {
  if (std::isnan(value)) return 0x7fff;
  double size = std::min(fabs(value), 65536.0);
  int exponent = std::max(ilogb(size), -14);
  return (std::signbit(value) << 15) + ((exponent + 14) << 10) + lrint(ldexp(size, 10 - exponent));
}

inline double to_float(uint64_t bits, Type type) {
  if (type.kind == 's') return double(int64_t(extend(bits, type)));
  if (type.kind != 'f') return double(extend(bits, type));
  if (type.bytes == 2) return from_half(bits);
  return type.bytes == 4 ? std::bit_cast<float>(uint32_t(bits)) : std::bit_cast<double>(bits);
}

inline uint64_t from_float(double value, Type type) {
  if (type.bytes == 2) return to_half(value);
  return type.bytes == 4 ? std::bit_cast<uint32_t>(float(value)) : std::bit_cast<uint64_t>(value);
}

template <class T>
T arithmetic(Op op, T a, T b, T c) {
  switch (op) {
      // clang-format off
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::neg: return -a;
    case Op::min: return a != a || b < a ? b : a;
    case Op::max: return a != a || b > a ? b : a;
    case Op::eq: return a == b;
    case Op::ne: return a < b || a > b;
    case Op::lt: return a < b;
    case Op::le: return a <= b;
    case Op::gt: return a > b;
    case Op::ge: return a >= b;
    // clang-format on
    default:
      if constexpr (std::is_floating_point_v<T>)
        return op == Op::mad ? std::fma(a, b, c) : op == Op::div ? a / b : a;
      else
        return op == Op::mad   ? a * b + c
               : op == Op::cvt ? a
               : !b            ? ~T{}
               : op == Op::div ? a / b
                               : a % b;
  }
}

inline uint64_t compute(const Instruction &i, uint64_t a, uint64_t b, uint64_t c) {
  Type from = i.source, to = i.result;
  uint64_t x = extend(a, from), y = extend(b, from), shift = uint32_t(b);
  switch (i.op) {
      // clang-format off
    case Op::mov: return a;
    case Op::selp: return c & 1 ? a : b;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::bit_not: return ~a;
    case Op::shl: return shift < 64 ? a << shift : 0;
    case Op::shr: return from.kind == 's' ? int64_t(x) >> std::min<uint64_t>(shift, 63) : shift < 64 ? x >> shift : 0;
    default: break;
      // clang-format on
  }
  if (to.kind == 'f') {
    double value = arithmetic(i.op, to_float(a, from), to_float(b, from), to_float(c, from));
    return i.op >= Op::eq ? uint64_t(value) : from_float(value, to);
  }
  return from.kind == 's' ? arithmetic<int64_t>(i.op, x, y, c) : arithmetic(i.op, x, y, c);
}

inline void access_memory(const Instruction &i, Registers &r, std::vector<char> &parameters) {
  bool write = i.op == Op::st;
  size_t size = i.source.bytes, all = size * i.lanes;
  uint64_t address = r[i.operands[write ? 0 : i.lanes]] + i.offset;
  if (address % all) misuse(misaligned_address, "a misaligned access");
  if (i.op == Op::param && address + all > parameters.size())
    misuse(illegal_address, "a read past the parameters");
  char *bytes = i.op == Op::param ? &parameters[address] : memory.touch(address, all, write);
  for (int lane = 0; lane < i.lanes; lane++, bytes += size) {
    uint64_t &value = r[i.operands[lane + write]];
    if (write) {
      memcpy(bytes, &value, size);
    } else {
      memcpy(&value, bytes, size);
      value = extend(value, i.source);
    }
  }
}

inline void run_thread(const Kernel &k, Registers r, std::vector<char> &parameters) {
  for (size_t next = 0; next < k.code.size();) {
    const Instruction &i = k.code[next++];
    if (i.guard >= 0 && bool(r[i.guard] & 1) == i.negated) continue;
    const std::vector<int> &o = i.operands;
    if (i.op == Op::ret) return;
    if (i.op == Op::bra)
      next = r[o[0]];
    else if (i.op == Op::param || i.op == Op::ld || i.op == Op::st)
      access_memory(i, r, parameters);
    else if (i.op != Op::nop)
      r[o[0]] = extend(compute(i, r[o[1]], r[o[2]], r[o[3]]), i.result);
  }
}

// Visits each position in an extent, with the registers `index` and `size` set.
inline void for_each_in(Kernel &k, Extent extent, std::string index, std::string size,
                        const std::function<void()> &visit) {
  std::array<uint64_t *, 3> at;
  for (int axis = 0; axis < 3; axis++) {
    k.define(size + "xyz"[axis], extent[axis]);
    at[axis] = &k.initial[k.slot(index + "xyz"[axis])];
  }
  for (*at[2] = 0; *at[2] < extent[2]; ++*at[2])
    for (*at[1] = 0; *at[1] < extent[1]; ++*at[1])
      for (*at[0] = 0; *at[0] < extent[0]; ++*at[0]) visit();
}

inline void run_kernel(Kernel &k, Extent blocks, Extent threads, std::vector<char> parameters) {
  for_each_in(k, blocks, "%ctaid.", "%nctaid.", [&] {
    for_each_in(k, threads, "%tid.", "%ntid.", [&] { run_thread(k, k.initial, parameters); });
  });
}
