"""The page on which a coder reviews the results, and the project that stores the decisions."""
