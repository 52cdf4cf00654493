"""Data files, and the container of our own files."""
