"""Settings and presets. Importing them does not import TensorFlow."""
