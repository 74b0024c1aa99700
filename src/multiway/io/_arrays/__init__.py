"""From the arrays of a file or a folder to samples with their axes."""
