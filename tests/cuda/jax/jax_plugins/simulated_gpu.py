"""A JAX plugin that only says that there is a GPU, which JAX 0.10 would look for in /dev."""

from jax._src import hardware_utils


def initialize():
    hardware_utils.has_visible_nvidia_gpu = lambda: True
