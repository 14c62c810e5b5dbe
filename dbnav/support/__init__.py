"""Plumbing that every other package may use: files, tables, archives, saved models and parallel work."""
