"""The query engine, verdicts and metrics."""
