"""The page on which a coder reviews the results."""
