"""Plots, progress, video, the game window and inspection of an agent."""
