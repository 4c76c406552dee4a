/* Lends the program's own memory to ndbridge, and copies a transposed view of it.
 *
 *   cc main.c $(pkg-config --cflags --libs ndbridge)
 */
#include <ndbridge.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ndb_status status) {
  if (status == NDB_OK) return;
  fprintf(stderr, "%s\n", ndb_last_error());
  exit(1);
}

static ndb_status lend(void *context, ndb_tensor *tensor) {
  tensor->data = context;
  return NDB_OK;
}

static void take_back(void *context, ndb_tensor *tensor) {
  (void)context, (void)tensor;
  puts("the memory is ours again");
}

int main(void) {
  float values[2][3] = {{1, 2, 3}, {4, 5, 6}};
  ndb_ndalloc alloc = {lend, take_back, values};
  ndb_dtype float32 = {NDB_FLOAT, 32, 1}, int8 = {NDB_INT, 8, 1};
  ndb_device cpu = {NDB_CPU, 0};
  ndb_array *array, *transposed, *converted;

  check(ndb_array_from_ndalloc(&alloc, (int64_t[]){2, 3}, 2, float32, cpu, &array));
  check(ndb_array_transpose(array, NULL, 0, &transposed));
  ndb_array_release(array); /* The view keeps the memory. */
  check(ndb_array_astype(transposed, int8, &converted));

  char *text;
  check(ndb_array_string(converted, &text));
  puts(text);
  free(text);
  ndb_array_release(converted);
  ndb_array_release(transposed);
  return 0;
}
