"""The corpora: finding their splits in an archive or a folder, and preparing them for `datasets`."""
