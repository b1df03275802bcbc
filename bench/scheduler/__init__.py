"""From a matrix to jobs, and running them."""
