"""Operators: Go functions that torch and JAX treat as their own."""
