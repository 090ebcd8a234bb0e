"""Find one particular object in a large image collection."""
