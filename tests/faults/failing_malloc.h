/* The controls of failing_malloc.c. */
#ifndef FAILING_MALLOC_H
#define FAILING_MALLOC_H

extern long malloc_countdown;     /* 1 fails the next allocation, 2 the one after; 0 none. */
extern long malloc_keeps_failing; /* If 1, so does every allocation after that one. */
extern long malloc_any_thread;    /* If 0, only the main thread's count. Go must start under 0. */
extern long
    malloc_spares_bytecode; /* If 1, what Python allocates to run bytecode does not count. */
extern long malloc_failures;
extern long malloc_live_blocks;

#endif
