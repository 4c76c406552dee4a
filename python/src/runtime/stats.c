/* Statistics and leak reports, gathered from every running Go library. */
#include "runtime/runtime.h"

static PyObject *stats(PyObject *module, PyObject *unused) {
  TAKE_TURN();
  (void)module, (void)unused;
  begin_go();
  end_go(); /* Queued imports are as good as gone. */
  ndb_stats sum = {0}, one;
  FOR_RUNNING(lib) {
    if (CALL_LIBRARY(lib, ndb_read_stats, &one, sizeof one)) return NULL;
    for (size_t i = 0; i < sizeof sum / sizeof(int64_t); i++)
      ((int64_t *)&sum)[i] += ((int64_t *)&one)[i];
  }
  int64_t imports = __atomic_load_n(&ndb_self.live_imports, __ATOMIC_RELAXED);
  int64_t exports = __atomic_load_n(&ndb_self.live_exports, __ATOMIC_RELAXED);
  return Py_BuildValue("{slslslslslsl}", "live_bytes", sum.live_bytes, "peak_bytes", sum.peak_bytes,
                       "live_buffers", sum.live_buffers + imports, "live_imports",
                       sum.live_imports + imports, "live_exports", sum.live_exports + exports,
                       "pending_bytes", sum.pending_bytes);
}

static PyObject *pool_stats(PyObject *module, PyObject *name) {
  TAKE_TURN();
  (void)module;
  ndb_device device = {NDB_CPU, 0};
  if (parse_device(name, &device) < 0) return NULL;
  ndb_pool_stats sum = {0}, one;
  FOR_RUNNING(lib) {
    if (CALL_LIBRARY(lib, ndb_read_pool_stats, device, &one, sizeof one)) return NULL;
    sum.used_bytes += one.used_bytes, sum.cached_bytes += one.cached_bytes;
    sum.hits += one.hits, sum.misses += one.misses;
  }
  return Py_BuildValue("{slslslsl}", "used_bytes", sum.used_bytes, "cached_bytes", sum.cached_bytes,
                       "hits", sum.hits, "misses", sum.misses);
}

static PyObject *leak_report(PyObject *module, PyObject *unused) {
  TAKE_TURN();
  (void)module, (void)unused;
  PyObject *all = PyBytes_FromString("");
  FOR_RUNNING(lib) {
    char *text;
    if (!all) return NULL;
    if (CALL_LIBRARY(lib, ndb_leak_report, &text)) {
      Py_DECREF(all);
      return NULL;
    }
    PyBytes_ConcatAndDel(&all, PyBytes_FromString(text));
    free(text);
  }
  return all;
}

PyMethodDef stats_functions[] = {
    {"_stats", stats, METH_NOARGS, "_stats()\n--\n\nThe fields of Stats, as a dict."},
    {"_pool_stats", pool_stats, METH_O, NULL},
    {"_leak_report", leak_report, METH_NOARGS, NULL},
    {0},
};
