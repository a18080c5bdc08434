"""Runs and exports on disk."""
