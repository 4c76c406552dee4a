// Reads the part of PTX that simple elementwise kernels use, so that tests run the real text.
// Only ptxas and a GPU can say whether the text is valid.
#pragma once

#include <array>
#include <memory>
#include <set>

#include "memory.h"

constexpr int invalid_ptx = 218;

// clang-format off
enum class Op {
  mov, cvt, add, sub, mul, mad, div, rem, min, max, neg, bit_and, bit_or, bit_xor, bit_not, shl, shr,
  eq, ne, lt, le, gt, ge, selp, param, ld, st, bra, ret, nop
};

// The instructions that are interpreted, and the modifiers that they may have beside types.
inline const std::map<std::string, Op> &ops = *new std::map<std::string, Op>{
  {"mov", Op::mov}, {"cvta", Op::mov}, {"cvt", Op::cvt}, {"add", Op::add}, {"sub", Op::sub},
  {"mul", Op::mul}, {"mad", Op::mad}, {"fma", Op::mad}, {"div", Op::div}, {"rem", Op::rem},
  {"min", Op::min}, {"max", Op::max}, {"neg", Op::neg}, {"and", Op::bit_and}, {"or", Op::bit_or},
  {"xor", Op::bit_xor}, {"not", Op::bit_not}, {"shl", Op::shl}, {"shr", Op::shr},
  {"setp.eq", Op::eq}, {"setp.ne", Op::ne}, {"setp.lt", Op::lt}, {"setp.le", Op::le},
  {"setp.gt", Op::gt}, {"setp.ge", Op::ge}, {"selp", Op::selp}, {"ld.param", Op::param},
  {"ld", Op::ld}, {"st", Op::st}, {"bra", Op::bra}, {"ret", Op::ret}, {"nanosleep", Op::nop}};
inline const std::set<std::string> &modifiers = *new std::set<std::string>{
  "lo", "wide", "rn", "to", "global", "nc", "volatile", "uni", "v2", "v4"};
// clang-format on

struct Type {
  char kind = 'b';  // Or 'u', 's', 'f', or 'p' for a predicate.
  int bytes = 8;
};

struct Instruction {
  Op op;
  Type result, source;
  int guard = -1;
  bool negated = false;
  int lanes = 1;
  uint64_t offset = 0;
  std::vector<int> operands;  // Registers. Constants, labels and parameters are registers too.
};

struct Kernel {
  int device;
  int shared_bytes = -1;  // The dynamic shared memory that it has opted in to.
  std::string lacking;    // The first thing in it that is not interpreted.
  std::vector<std::pair<size_t, size_t>> parameters;  // Offsets and sizes.
  size_t parameter_bytes = 0;
  std::vector<Instruction> code;
  std::map<std::string, int> names;
  std::set<std::string> declared;
  std::vector<uint64_t> initial;

  static bool is_number(const std::string &name) { return isdigit(name[0]) || name[0] == '-'; }

  int slot(const std::string &name) {
    auto [found, fresh] = names.emplace(name, int(initial.size()));
    if (!fresh) return found->second;
    bool is_float = name.starts_with("0f") || name.starts_with("0d");
    initial.push_back(is_float          ? std::stoull(name.substr(2), nullptr, 16)
                      : is_number(name) ? std::stoull(name, nullptr, 0)
                                        : 0);
    return found->second;
  }
  void define(const std::string &name, uint64_t value) {
    int index = slot(name);
    initial[index] = value;
    declared.insert(name);
  }
  void lacks(const std::string &what) {
    if (lacking.empty()) lacking = what;
  }
};

inline std::vector<std::string> split(const std::string &text, const char *separators) {
  std::vector<std::string> words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos;) {
    size_t end = text.find_first_of(separators, at);
    words.push_back(text.substr(at, end - at));
    at = end;
  }
  return words;
}

inline bool parse_type(const std::string &word, Type &type) {
  if (word == "pred") return type = {'p', 1}, true;
  int bits = strchr("busf", word[0]) ? atoi(word.c_str() + 1) : 0;
  if (word.substr(1) != std::to_string(bits) || bits < (word[0] == 'f' ? 16 : 8) || bits > 64)
    return false;
  return type = {word[0], bits / 8}, true;
}

// ".param .u64 .ptr .align 1 name", or ".param .align 8 .b8 name[24]".
inline void parse_parameter(Kernel &k, const std::string &text) {
  auto words = split(text, " \t\n.[]");
  if (words.empty()) return;
  bool array = text.find('[') != text.npos;
  Type type;
  if (!parse_type(words.at(array ? 3 : 1), type)) k.lacks("the PTX type " + words[array ? 3 : 1]);
  size_t size = type.bytes * (array ? std::stoul(words.back()) : 1);
  size_t alignment = array ? std::stoul(words[2]) : size;
  size_t offset = (k.parameter_bytes + alignment - 1) / alignment * alignment;
  k.define(words[words.size() - 1 - array], offset);
  k.parameters.emplace_back(offset, size);
  k.parameter_bytes = offset + size;
}

inline bool parse_name(const std::string &name, Instruction &i) {
  auto parts = split(name, ".");
  size_t at = parts.size() > 1 && ops.count(parts[0] + "." + parts[1]) ? 2 : 1;
  auto op = ops.find(at == 2 ? parts[0] + "." + parts[1] : parts.at(0));
  if (op == ops.end()) return false;
  i.op = op->second;
  for (int types = 0; at < parts.size(); at++) {
    if (parse_type(parts[at], i.source)) {
      if (!types++) i.result = i.source;
    } else if (!modifiers.count(parts[at])) {
      return false;
    }
  }
  auto has = [&](const char *part) { return std::count(parts.begin(), parts.end(), part); };
  if (has("wide")) i.result.bytes *= 2;
  i.lanes = has("v2") ? 2 : has("v4") ? 4 : 1;
  return true;
}

inline void parse_statement(Kernel &k, const std::string &text) {
  auto words = split(text, " \t\n,[]{}");
  size_t at = 0;
  for (; at < words.size() && words[at].back() == ':'; at++)
    k.define(words[at].substr(0, words[at].size() - 1), k.code.size());
  if (at == words.size() || words[at] == ".pragma") return;
  if (words[at] == ".reg") {
    for (at += 2; at < words.size(); at++) k.declared.insert(split(words[at], "<").at(0));
    return;
  }
  Instruction i{};
  if (words[at][0] == '@') {
    i.negated = words[at][1] == '!';
    i.guard = k.slot(words[at++].substr(1 + i.negated));
  }
  const std::string &name = words.at(at++);
  bool packs = name.starts_with("mov") && words.size() - at > 2;
  if (!parse_name(name, i) || packs) return k.lacks("the PTX instruction " + name);
  for (; at < words.size(); at++) {
    auto terms = split(words[at], "+");
    if (terms.size() > 1) i.offset = std::stoull(terms[1]);
    i.operands.push_back(k.slot(terms.at(0)));
  }
  i.operands.resize(5, k.slot("0"));
  k.code.push_back(i);
}

inline void check_names(Kernel &k) {
  for (std::string special : {"%tid.", "%ntid.", "%ctaid.", "%nctaid."})
    for (char axis : {'x', 'y', 'z'}) k.define(special + axis, 0);
  for (auto &[name, slot] : k.names) {
    std::string family = name.substr(0, name.find_last_not_of("0123456789") + 1);
    if (!k.is_number(name) && !k.declared.count(name) && !k.declared.count(family))
      k.lacks("the PTX operand " + name);
  }
}

// Leaves out comments, the directives that end with their line, and spaces within an address.
inline std::string plain_text(const std::string &source) {
  std::string text;
  for (auto &whole : split(source, "\n")) {
    std::string line = whole.substr(0, whole.find("//"));
    auto words = split(line, " \t");
    if (words.empty() || words[0] == ".loc") continue;
    for (size_t at; (at = line.find(" + ")) != line.npos;) line.replace(at, 3, "+");
    text += line + "\n";
  }
  return text;
}

using Module = std::map<std::string, std::shared_ptr<Kernel>>;

inline Module parse_module(const std::string &source, int device) try {
  std::string text = plain_text(source);
  Module module;
  for (size_t at = 0; (at = text.find(".entry", at)) != text.npos;) {
    size_t open = text.find('(', at), close = text.find(')', at), body = text.find('{', close);
    auto k = module[split(text.substr(at, open - at), " \t\n").at(1)] = std::make_shared<Kernel>();
    k->device = device;
    at = body;
    for (int depth = 0; depth += (text.at(at) == '{') - (text.at(at) == '}');) at++;
    for (auto &p : split(text.substr(open + 1, close - open - 1), ",")) parse_parameter(*k, p);
    for (auto &s : split(text.substr(body, at - body), ";")) parse_statement(*k, s);
    check_names(*k);
  }
  if (module.empty()) throw Failure{invalid_ptx};
  return module;
} catch (std::logic_error &) {
  throw Failure{invalid_ptx};
}
