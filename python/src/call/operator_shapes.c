/* Remembers the shapes that Go has lately given for an operator's results. A model repeats its
 * shapes at every step, and asking again would add a quarter to a small call. */
#include "call/operator.h"

enum { MEMO_SIZE = 8 };

struct shape_memo {
  struct memo_entry {
    shape_key key;               /* No real one is empty. */
    int64_t results[MEMO_WORDS]; /* For each, the number of its axes and then their lengths. */
  } entries[MEMO_SIZE];
};

shape_memo *new_shape_memo(void) { return PyMem_Calloc(1, sizeof(shape_memo)); }

static size_t place_of(const shape_key *key) {
  return (key->hash * 0x9E3779B97F4A7C15 >> 32) % MEMO_SIZE;
}

bool recall_shapes(const shape_memo *memo, const shape_key *key, ndb_result *results, int count) {
  const struct memo_entry *entry = &memo->entries[place_of(key)];
  if (entry->key.count != key->count) return false;
  for (int i = 0; i < key->count; i++)
    if (entry->key.words[i] != key->words[i]) return false;
  const int64_t *word = entry->results;
  for (ndb_result *result = results; result < results + count; result++) {
    result->ndim = (int32_t)*word++;
    for (int axis = 0; axis < result->ndim; axis++) result->shape[axis] = *word++;
  }
  return true;
}

void remember_shapes(shape_memo *memo, const shape_key *key, const ndb_result *results, int count) {
  int words = count;
  for (int i = 0; i < count; i++) words += results[i].ndim;
  if (key->count > MEMO_WORDS || words > MEMO_WORDS) return;
  struct memo_entry *entry = &memo->entries[place_of(key)];
  entry->key = *key;
  int64_t *word = entry->results;
  for (const ndb_result *result = results; result < results + count; result++) {
    *word++ = result->ndim;
    for (int axis = 0; axis < result->ndim; axis++) *word++ = result->shape[axis];
  }
}
