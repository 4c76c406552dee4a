/* Loading Go libraries. A forked child inherits their memory but not their threads,
 * so it starts a fresh runtime from a second copy of the file that its parent loaded. */
#include "runtime/runtime.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

library *libraries, *stock_library;
struct stock stock;

library *library_for(const char *path) {
  library **link = &libraries;
  for (; *link; link = &(*link)->next)
    if (strcmp((*link)->path, path) == 0) return *link;
  library *lib = calloc(1, sizeof *lib);
  if (!lib || !(lib->path = strdup(path))) {
    free(lib);
    return (void *)PyErr_NoMemory();
  }
  return *link = lib;
}

static void *symbol_in(void *handle, const library *lib, const char *name) {
  void *symbol = dlsym(handle, name);
  if (!symbol) PyErr_Format(PyExc_OSError, "%s does not export %s", lib->path, name);
  return symbol;
}

void *library_symbol(library *lib, const char *name) { return symbol_in(lib->handle, lib, name); }

/* If glibc runs out of memory late in dlopen, it keeps the file but never starts its
 * runtime, for which every call would then wait. Ask this after a failure. */
static bool is_half_loaded(const char *file) { return dlopen(file, RTLD_LAZY | RTLD_NOLOAD); }

/* Opens a file, and waits for its runtime to start: a fork before then would hang.
 * Sets *handle to NULL if the runtime is a parent process's. */
static int start(const library *lib, const char *file, void **handle) {
  faults_before_load();
  *handle = NULL;
  bool tried = open_with_environment(file, RTLD_NOW | RTLD_LOCAL, handle) == 0;
  __typeof__(ndb_abi_version) *abi_version = NULL;
  __typeof__(ndb_read_stats) *read_stats = NULL;
  if (tried && !*handle)
    PyErr_Format(PyExc_OSError, "cannot load %s: %s", lib->path, dlerror());
  else if (*handle && (abi_version = symbol_in(*handle, lib, "ndb_abi_version")))
    read_stats = symbol_in(*handle, lib, "ndb_read_stats");
  if (read_stats && abi_version() != NDB_ABI_VERSION) {
    PyErr_Format(PyExc_OSError, "%s has ABI version %u, want %d", lib->path, abi_version(),
                 NDB_ABI_VERSION);
    read_stats = NULL;
  }
  ndb_stats stats;
  bool running = read_stats && read_stats(&stats, sizeof stats) == NDB_OK;
  signals_after_load(running ? read_stats : NULL);
  if (read_stats && !running) *handle = NULL;
  return read_stats ? 0 : -1;
}

/* A mapping outlasts a reinstall, which unlinks the file, and needs no descriptor. */
static int map_image(library *lib) {
  int file = open(lib->path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  void *image = file < 0 || fstat(file, &status) < 0
                    ? MAP_FAILED
                    : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  int reason = errno;
  if (file >= 0) close(file);
  if (image == MAP_FAILED) {
    PyErr_Format(PyExc_OSError, "cannot load %s: %s", lib->path, strerror(reason));
    return -1;
  }
  lib->image = image;
  lib->image_size = status.st_size;
  return 0;
}

static int copy_image(const library *lib) {
  /* glibc before 2.27 has no function for it. */
  int copy = syscall(SYS_memfd_create, "ndbridge-runtime", MFD_CLOEXEC);
  for (size_t done = 0; copy >= 0 && done < lib->image_size;) {
    ssize_t written = write(copy, (char *)lib->image + done, lib->image_size - done);
    if (written >= 0) {
      done += written;
    } else if (errno != EINTR) {
      int reason = errno;
      close(copy);
      errno = reason;
      return -1;
    }
  }
  return copy;
}

/* Leaves *handle NULL if the loader already holds the file, with a runtime that is not running. */
static int start_file(library *lib, void **handle) {
  if (map_image(lib) < 0) return -1;
  if (start(lib, lib->path, handle) == 0) return 0;
  if (*handle || !is_half_loaded(lib->path)) { /* The file may be mended before the next try. */
    munmap(lib->image, lib->image_size);
    lib->image = NULL;
  }
  return -1;
}

static int start_copy(const library *lib, void **handle) {
  /* The loader knows a library by its name, and so answers a descriptor number that
   * an ancestor used with the stale library. Hence they stay open, and we try others. */
  int copy = copy_image(lib);
  for (int tries = 0; copy >= 0 && tries < 64; tries++, copy = fcntl(copy, F_DUPFD_CLOEXEC, 0)) {
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
    if (start(lib, name, handle) < 0) {
      if (!is_half_loaded(name)) close(copy);
      break;
    }
    if (*handle) return 0;
  }
  if (!PyErr_Occurred()) PyErr_SetFromErrnoWithFilename(PyExc_OSError, lib->path);
  PyObject *cause = take_exception();
  PyErr_Format(PyExc_OSError,
               "cannot restart Go in this forked process (%S): use the 'spawn' start method",
               cause);
  Py_DECREF(cause);
  return -1;
}

int library_load(library *lib) {
  if (!signals_have_room()) {
    PyErr_Format(PyExc_OSError, "cannot load %s: too many Go libraries in one process", lib->path);
    return -1;
  }
  /* The GIL stays held, so that no other thread forks or loads meanwhile. */
  void *handle = NULL;
  if (!lib->image && start_file(lib, &handle) < 0) return -1;
  if (!handle && start_copy(lib, &handle) < 0) return -1;
  if (!(lib->last_error = symbol_in(handle, lib, "ndb_last_error"))) return -1;
  if (lib == stock_library) {
#define X(name) \
  if (!(stock.name = symbol_in(handle, lib, #name))) return -1;
    NDB_STOCK_FUNCTIONS(X)
#undef X
  }
  lib->handle = handle;
  lib->loads++;
  return apply_settings(lib);
}

int finish_stock_call(PyThreadState *state, ndb_status status) {
  if (state) PyEval_RestoreThread(state);
  /* Before end_go, whose deleters may call the library and replace its message. */
  if (status) raise_status(status, stock_library->last_error());
  end_go();
  return status ? -1 : 0;
}

void libraries_after_fork(void) {
  for (library *lib = libraries; lib; lib = lib->next) lib->handle = NULL;
}

int init_libraries(void) {
  Dl_info self;
  char *file = dladdr((void *)init_libraries, &self) ? realpath(self.dli_fname, NULL) : NULL;
  if (!file) {
    PyErr_SetString(PyExc_ImportError, "ndbridge cannot find its own folder");
    return -1;
  }
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%.*s/libndbridge.so", (int)(strrchr(file, '/') - file), file);
  free(file);
  return (stock_library = library_for(path)) ? 0 : -1;
}
