"""Turn a picture into vectors: recipes, proposers, networks and pooling."""
