"""Code lists, and a user's own rules and terms."""
