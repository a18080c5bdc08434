"""A trained agent: acting, export, evaluation and saliency."""
