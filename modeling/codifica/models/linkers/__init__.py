"""Models that give a term its codes."""
