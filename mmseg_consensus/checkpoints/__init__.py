"""Checkpoint files: their format, their stored config, where they come from and how they fit."""
