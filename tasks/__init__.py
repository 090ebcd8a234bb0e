"""Thin Prefect tasks around pipeline_lib."""
