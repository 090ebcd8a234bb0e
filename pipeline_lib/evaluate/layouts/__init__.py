"""One reader for each way of laying out a data set. Each has `matches(listing)` and `read(listing)`."""
