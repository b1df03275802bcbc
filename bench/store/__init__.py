"""Trained weights, records, and their copy in MLflow."""
