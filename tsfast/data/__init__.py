"""Files and frames in, regular series out. Imports no torch."""
