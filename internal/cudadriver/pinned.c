/* Pinned memory through torch's stable C functions, as cuda_pinned.h describes it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "private/cuda_pinned.h"

enum { TORCH_UINT8 = 0, TORCH_CPU = 0 };

/* Each gives 0 for success. None needs the GIL. The pointers are atomic, and `make` is set last. */
static struct {
  int32_t (*make)(int64_t ndim, const int64_t *shape, const int64_t *strides, int32_t dtype,
                  int32_t device_type, int32_t device_index, void **tensor);
  int32_t (*data)(void *tensor, void **data);
  int32_t (*destroy)(void *tensor);
} torch;

#define LOAD(place) __atomic_load_n(&place, __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&place, value, __ATOMIC_RELEASE)

static int count_loads(struct dl_phdr_info *first, size_t size, void *out) {
  (void)size;
  *(unsigned long long *)out = first->dlpi_adds;
  return 1;
}

bool ndb_pinned_is_offered(void) {
  static unsigned long long searched_at; /* A search is slow, so it waits for a new library. */
  unsigned long long loads = 0;
  if (LOAD(torch.make)) return true;
  dl_iterate_phdr(count_loads, &loads);
  if (loads == LOAD(searched_at)) return false;
  void *library = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library && dlsym(library, "aoti_torch_get_current_cuda_stream")) {
    STORE(torch.data, dlsym(library, "aoti_torch_get_data_ptr"));
    STORE(torch.destroy, dlsym(library, "aoti_torch_delete_tensor_object"));
    STORE(torch.make, dlsym(library, "aoti_torch_empty_strided_pinned"));
  }
  STORE(searched_at, loads);
  return LOAD(torch.make);
}

typedef struct request {
  int64_t bytes;
  void *tensor;
} request;

static void allocate(void *argument) {
  static bool has_failed; /* torch prints each failure, as for a driver that is too old for it. */
  request *r = argument;
  if (!LOAD(has_failed) &&
      LOAD(torch.make)(1, &r->bytes, &(int64_t){1}, TORCH_UINT8, TORCH_CPU, 0, &r->tensor))
    STORE(has_failed, true);
}

ndb_pinned *ndb_pinned_new(int device, int64_t bytes) {
  request r = {bytes, NULL};
  ndb_pinned *pinned = calloc(1, sizeof *pinned);
  if (!pinned) return NULL;
  ndb_cuda_run_relaxed(device, allocate, &r);
  pinned->tensor = r.tensor;
  if (r.tensor && !LOAD(torch.data)(r.tensor, &pinned->data)) return pinned;
  ndb_pinned_free(pinned);
  return NULL;
}

ndb_array *ndb_pinned_free(ndb_pinned *pinned) {
  ndb_array *import = pinned->import;
  if (pinned->tensor) LOAD(torch.destroy)(pinned->tensor);
  free(pinned);
  return import;
}
