"""What an installed ndbridge must be able to do."""

import os
import sys
import time
from multiprocessing.reduction import ForkingPickler

import ndbridge

assert ndbridge.__file__.startswith(sys.prefix) and "numpy" not in sys.modules
import numpy as np  # noqa: E402

a = ndbridge.full((2, 3), 2.0)
x = np.from_dlpack(a.transpose())
x *= 3
back = ndbridge.from_dlpack(x)
assert back.data_ptr() == a.data_ptr() and back.astype("int8").numpy().sum() == 36
if "--no-fork" not in sys.argv:
    if os.fork() == 0:
        os._exit(int(a.astype("uint8").numpy().sum()))
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 36
shared = ndbridge.empty_shared(1)
ForkingPickler.loads(ForkingPickler.dumps(shared)).numpy()[0] = 7
assert shared.numpy()[0] == 7
del a, x, back, shared
deadline = time.monotonic() + 30  # The sending thread lets go only after it has answered.
while ndbridge.stats().live_buffers:
    assert time.monotonic() < deadline, ndbridge.stats()
    time.sleep(0.001)
