"""Which samples belong together, so that no fold, shuffle or resample parts them."""
