"""The replay memory and its samplers."""
