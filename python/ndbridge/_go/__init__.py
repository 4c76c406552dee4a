"""The functions of python/go, as the generator writes them."""
