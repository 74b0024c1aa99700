"""The scikit-learn classes, the pipelines around them, and `trace_norm_path`."""
