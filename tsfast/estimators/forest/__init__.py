"""Random forests on window features, with the signatures of pyts. Imports no torch."""
