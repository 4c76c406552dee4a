/* An LD_AUDIT library, which has the dynamic loader open files from $CUDASIM_DIR instead of
 * the installed ones. A search path cannot do that: torch finds the runtime by RPATH and by its
 * full name, and Python opens CuPy's module by its full name. */
#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

unsigned la_version(unsigned version) { return version; }

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
  (void)cookie;
  static char path[4096]; /* The loader holds its lock. */
  const char *folder = getenv("CUDASIM_DIR"), *file = basename(name);
  bool replaced = strcmp(file, "libcudart.so.13") == 0 || strcmp(file, "libcublas.so.13") == 0 ||
                  strcmp(file, "libcublasLt.so.13") == 0 || strcmp(file, "libcudnn.so.9") == 0 ||
                  strstr(name, "/cupy_backends/cuda/api/runtime.cpython-");
  if (flag != LA_SER_ORIG || !folder || !replaced) return (char *)name;
  snprintf(path, sizeof path, "%s/runtime/%s", folder, file);
  return path;
}
