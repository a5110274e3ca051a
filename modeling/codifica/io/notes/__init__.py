"""Formats that are no tables: text, word processors' files, PDF, scans and HL7. A file holds one note or many."""
