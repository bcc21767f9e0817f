"""Operators, architectures, and the networks built from them."""
