"""Samples together with their labels, from one file or from a study of many."""
