"""The record of a run, and its renderings: text, JSON, HTML, methods and tables."""
