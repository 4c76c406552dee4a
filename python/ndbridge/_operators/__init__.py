"""Operators: Go functions that declare their results, and that torch and JAX treat as their own.

Every call ends in python/src/call/operator.c. The modules here, each using only those before it:

operator        what is declared, and the way into Go
results         allocates what the extension cannot
inference       works out results while a framework traces, and so there are no tensors
torch_*, jax_*  one framework each. They import it, so they are imported only after it.
routing         hands a call to its framework
"""
