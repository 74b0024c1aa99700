"""Samples wherever they lie, their axes, and what comes with each."""
