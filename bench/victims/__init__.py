"""The built-in victims, the training loop and the fast inference path."""
