"""Tables of labels, from text, a workbook or the vectors of an array file."""
