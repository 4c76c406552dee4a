"""What the overloaded workers of models.py run."""

import time


def echo(x):
    time.sleep(0.025)
    return x
