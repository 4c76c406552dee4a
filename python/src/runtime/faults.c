/* Who gets SIGSEGV, SIGBUS and SIGFPE.
 *
 * Go makes a panic of a fault in its own code, but only if its handler sees the fault first.
 * So each handler gets a guard in front of it, which routes by the faulting address.
 * A later handler saves the guard as the one to call next, or to put back when it is removed.
 * That is why one guard is not enough: each stands for one handler for good. */
#include "runtime/signals.h"

/* Python.h comes first: it selects the GNU interfaces. */
#include <ucontext.h>

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE};
enum { FAULT_COUNT = sizeof fault_signals / sizeof *fault_signals };

static void on_fault(int number, siginfo_t *info, void *context, int guard);

#define GUARD(n)                                                      \
  static void guard_##n(int number, siginfo_t *info, void *context) { \
    on_fault(number, info, context, n);                               \
  }
// clang-format off
GUARD(0) GUARD(1) GUARD(2) GUARD(3) GUARD(4) GUARD(5) GUARD(6) GUARD(7)
static handler *const guards[] = {guard_0, guard_1, guard_2, guard_3,
                                  guard_4, guard_5, guard_6, guard_7};
// clang-format on

enum { MAX_GUARDS = sizeof guards / sizeof *guards, NO_GUARD = -1 };

/* By signal, the handler behind each guard. The first is SIG_DFL, as are those not yet used. */
static struct sigaction guarded[SIGSEGV + 1][MAX_GUARDS];
_Static_assert(SIGBUS < SIGSEGV && SIGFPE < SIGSEGV, "the table has a row for each");

/* The guard that has just given a fault to a runtime on this thread. */
static _Thread_local __attribute__((tls_model("initial-exec"))) int routing_guard = NO_GUARD;

static uintptr_t program_counter(const ucontext_t *context) {
#if defined(__x86_64__)
  return context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
  return context->uc_mcontext.pc;
#else
#error "ndbridge supports x86-64 and arm64"
#endif
}

static void pass_behind(int guard, int number, siginfo_t *info, void *context) {
  const struct sigaction *action = &guarded[number][guard];
  if (is_function(action)) {
    if (action->sa_flags & SA_RESETHAND) signal(number, SIG_DFL);
    call_handler(action, number, info, context);
  } else if (action->sa_handler == SIG_DFL || info->si_code > 0) { /* A fault is never ignored. */
    signal(number, SIG_DFL);
    raise(number);
  }
}

static void on_fault(int number, siginfo_t *info, void *context, int guard) {
  /* A runtime declines a fault in its library's C code, by calling the guard that it displaced. */
  bool was_declined = routing_guard != NO_GUARD, was_sent = info->si_code <= 0;
  const struct sigaction *go = runtime_at(program_counter(context));
  if (was_declined) guard = routing_guard;
  if (go && !was_declined && !was_sent) {
    pthread_sigmask(SIG_BLOCK, &go->sa_mask, NULL);
    routing_guard = guard;
    call_handler(go, number, info, context);
    routing_guard = NO_GUARD;
  } else {
    routing_guard = NO_GUARD; /* First, since the handler may leave by longjmp. */
    pass_behind(guard, number, info, context);
  }
}

/* The guard that an action is, or else the one that stands for it. */
static int guard_for(int number, const struct sigaction *action) {
  for (int i = 0; i < MAX_GUARDS; i++) {
    struct sigaction *known = &guarded[number][i];
    if (action->sa_sigaction == guards[i]) return i;
    if (i > 0 && known->sa_handler == SIG_DFL) *known = *action;
    if (known->sa_handler == action->sa_handler) return i;
  }
  return NO_GUARD;
}

static void guard_signal(int number) {
  struct sigaction action;
  sigaction(number, NULL, &action);
  /* If the first runtime finds no handler, it reports a crash in C with Go's stacks. */
  int guard = is_function(&action) || has_runtimes() ? guard_for(number, &action) : NO_GUARD;
  if (guard == NO_GUARD || (action.sa_sigaction == guards[guard] && action.sa_flags & SA_SIGINFO))
    return;
  /* The handler's mask stays. A fault that Go takes must not reset it. */
  action.sa_sigaction = guards[guard];
  action.sa_flags = (action.sa_flags | SA_SIGINFO | SA_ONSTACK) & ~SA_RESETHAND;
  sigaction(number, &action, NULL);
}

void guard_faults(void) {
  for (int i = 0; i < FAULT_COUNT; i++) guard_signal(fault_signals[i]);
}

/* A new runtime displaces the guards, and they are put back in front of it. */
static struct sigaction displaced[FAULT_COUNT];

void faults_before_load(void) {
  guard_faults();
  for (int i = 0; i < FAULT_COUNT; i++) sigaction(fault_signals[i], NULL, &displaced[i]);
}

void faults_after_load(void) {
  for (int i = 0; i < FAULT_COUNT; i++)
    for (int guard = 0; guard < MAX_GUARDS; guard++)
      if (displaced[i].sa_sigaction == guards[guard])
        sigaction(fault_signals[i], &displaced[i], NULL);
}
