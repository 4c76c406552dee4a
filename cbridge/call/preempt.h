/* preempt.c needs no call. */
#define ndb_keep_preemption() ((void)0)
