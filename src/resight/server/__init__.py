"""The private Prefect server."""
