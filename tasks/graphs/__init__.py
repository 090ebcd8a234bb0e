"""Dask graphs. Never imports Prefect."""
