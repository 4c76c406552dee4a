"""What the installed releases of other libraries have, since these tests run on old ones too."""

import numpy as np
import pytest
import torch

from ndbridge._frameworks.releases import version

ReadOnlyTensorWrapper = getattr(torch.utils.dlpack, "ReadOnlyTensorWrapper", None)
# These have versioned capsules, and a from_dlpack that takes keywords and gives writable tensors.
NEW_NUMPY = np.lib.NumpyVersion(np.__version__) >= "2.2.5"
NEW_TORCH = version("torch") >= (2, 9)


def needs(feature, name):
    """Skips a test of something that an older release does not have."""
    return pytest.mark.skipif(not feature, reason=f"this release has no {name}")
