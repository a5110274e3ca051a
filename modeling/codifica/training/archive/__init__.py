"""Learning from an archive: a registry's own reports with their final codes. Nothing here needs torch."""
