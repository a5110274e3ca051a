"""Reading and writing files: one module a format, and the table and folder logic that they share."""
