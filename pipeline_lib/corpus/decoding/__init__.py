"""The parts of `corpus.decode`: a reader for each family of formats, and what they share."""
