"""Ablations: reading a spec, launching its runs and tabulating them."""
