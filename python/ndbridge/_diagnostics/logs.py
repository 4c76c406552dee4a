"""Go's log and slog, as records of Python's logging. runtime/logs.c carries them.

logging and json are imported on first use, since they would slow down `import ndbridge`.
"""

import atexit
import functools
import re

from .. import _core

# slog's levels are -4, 0, 4 and 8, where logging's are 10, 20, 30 and 40.
_STEP = 2.5


def forward_logs(on: bool = True, *, level: int = 0) -> None:
    """Send what Go's `log` and `slog` get to the logger "go.<package>", or stop doing so.

    This holds for every Go library, also those loaded later, and in forked children. Go drops
    records below `level` itself, which is much quicker than having a logger drop them.
    """
    import logging

    lowest = -((logging.INFO - level) // _STEP) if level > logging.NOTSET else -(2**31)
    _finish_at_exit()
    _core._forward_logs(_receive, on, int(lowest))


@functools.cache
def _finish_at_exit() -> None:
    atexit.register(_core._finish_logs)  # It runs before logging's, which closes the handlers.


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _receive(
    go_level: int, message: bytes, attributes: bytes, file: bytes, line: int, symbol: bytes
) -> None:
    import json
    import logging

    def show(value: object) -> object:
        is_plain = isinstance(value, str) and re.fullmatch(r'[^\s"=]+', value)
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    # A symbol is like example.com/app/text.(*Tokenizer).Encode.
    package, _, function = _text(symbol).rpartition("/")[2].partition(".")
    logger = logging.getLogger(f"go.{package}" if package else "go")
    level = max(int(logging.INFO + go_level * _STEP), 1)
    if logger.isEnabledFor(level):
        pairs = json.loads(attributes, object_pairs_hook=list)
        text = " ".join([_text(message), *(f"{key}={show(value)}" for key, value in pairs)])
        extra = {"attributes": dict(pairs)}
        logger.handle(
            logger.makeRecord(
                logger.name, level, _text(file), line, text, (), None, function, extra
            )
        )
