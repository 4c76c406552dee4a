"""The part of callbacks that is written in Python. The rest is in call/callback.c."""

import os
import sys
import traceback
from typing import NoReturn


def exit_child(exception: BaseException | None) -> NoReturn:
    """Ends a child that a callback forked, and that is about to return into Go."""
    status = 1
    if not isinstance(exception, SystemExit):
        if exception is not None:
            traceback.print_exception(exception)
        print("ndbridge: a forked child cannot return from a callback into Go", file=sys.stderr)
    elif exception.code is None or isinstance(exception.code, int):
        status = exception.code or 0
    else:
        print(exception.code, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
