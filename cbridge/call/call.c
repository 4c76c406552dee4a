/* The entry points of private/call.h. */
#include "private/call.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "_cgo_export.h"
#include "private/float_mode.h"
#include "private/go_block.h"

uintptr_t ndb_call_find(const char *key) {
  return ndb_check_runtime() ? 0 : ndbGoFind((char *)key);
}

ndb_status ndb_call_run(ndb_call *call) {
  if (ndb_self.generation != 0) {
    call->message = call->path = NULL;
    return NDB_ERR_FORKED;
  }
  ndb_float_mode callers = ndb_begin_standard_floats();
  ndb_status status = ndbGoCall(call);
  ndb_end_standard_floats(callers);
  return status;
}

void ndb_call_set_error(const char *message) { ndb_fail(NDB_ERR_FAILED, "%s", message); }

const char *ndb_call_last_error(void) { return ndb_error_message(); }

ndb_status ndb_call_fail(ndb_status status, const char *message) {
  /* A program's ndb_last_error is that of the first library it links, which need
   * not be this one. RTLD_DEFAULT would find this one, since Go links with -Bsymbolic. */
  void *program = dlopen(NULL, RTLD_LAZY);
  if (program) {
    void (*set_first)(const char *);
    *(void **)&set_first = dlsym(program, "ndb_call_set_error");
    if (set_first) set_first(message);
    dlclose(program);
  }
  return ndb_fail(status, "%s", message);
}

ndb_status ndb_call_from_c(const char *key, uintptr_t *function, const void *arguments,
                           void *results, const ndb_gpu *gpu) {
  if (ndb_self.generation != 0)
    return ndb_call_fail(NDB_ERR_FORKED,
                         "Go cannot run in a forked child: exec or spawn a new process");
  ndb_call call = {.arguments = arguments, .results = results, .gpu = gpu};
  call.function = __atomic_load_n(function, __ATOMIC_RELAXED);
  if (!call.function) {
    call.function = ndb_call_find(key);
    __atomic_store_n(function, call.function, __ATOMIC_RELAXED);
  }
  ndb_status status = ndb_call_run(&call);
  if (status == NDB_OK) return status;
  if ((int)status == NDB_CALL_OVERFLOW) status = NDB_ERR_ARGUMENT;
  ndb_call_fail(status, call.message ? call.message : "out of memory");
  free(call.message);
  free(call.path);
  return status;
}
