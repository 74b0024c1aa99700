"""From an EEG or MEG recording to its epochs."""
