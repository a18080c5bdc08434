"""The Keras network and its optimizer."""
