"""Measuring the time, memory and arithmetic of a network."""
