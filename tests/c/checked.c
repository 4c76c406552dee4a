/* Misuses memory in Go and then in C, under NDBRIDGE_CHECK=1. The last misuse ends it. */
#include <string.h>

#include "check.h"
#include "probe.h"

int main(void) {
  ndb_array *x;
  ndb_tensor t;
  float value;
  REQUIRE(!ndb_array_zeros((int64_t[]){4}, 1, (ndb_dtype){NDB_FLOAT, 32, 1},
                           (ndb_device){NDB_CPU, 0}, &x));
  REQUIRE(!ndb_array_set_origin(x, "decode_frame") && !ndb_array_tensor(x, &t));
  REQUIRE(misuse_write_in(x) == NDB_ERR_PANIC && strstr(ndb_last_error(), "was written"));
  REQUIRE(*(float *)t.data == 0);
  REQUIRE(!misuse_keep_in(x) && misuse_read_kept(&value) == NDB_ERR_PANIC);
  REQUIRE(strstr(ndb_last_error(), "decode_frame") && strstr(ndb_last_error(), "keep_in"));
  puts("ok");
  fflush(stdout);
  ndb_array_release(x);
  return *(volatile float *)t.data != 0;
}
