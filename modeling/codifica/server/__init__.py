"""The HTTP service and the review workstation's server."""
