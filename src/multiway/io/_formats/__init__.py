"""What each kind of file holds: arrays by name, rows of cells, or a recording."""
