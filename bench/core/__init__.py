"""The interfaces that methods implement, and the registry that names them."""
