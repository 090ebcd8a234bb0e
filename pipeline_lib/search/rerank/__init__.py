"""Compare a query with each shortlisted image in detail: patches, keypoints and colour."""
