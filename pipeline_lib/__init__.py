"""The work itself, as plain functions and records. Imports neither Prefect nor Dask."""
