/* A call that runs on a goroutine while its caller does other work. */
#ifndef NDB_STARTED_CALL_H
#define NDB_STARTED_CALL_H

#include "call.h"

typedef struct ndb_started_call {
  ndb_call call; /* Its poll is NULL. */
  /* Called once, on one of Go's threads, when Go is done with the arguments and with this struct.
   */
  void (*finished)(struct ndb_started_call *, ndb_status);
} ndb_started_call;

/* Returns at once. */
void ndb_call_start(ndb_started_call *);

/* Cancels the call's context, unless it has finished. It then finishes when its function returns.
 */
void ndb_call_cancel(ndb_started_call *);

#endif
