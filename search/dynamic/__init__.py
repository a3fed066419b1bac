"""Integer weights and state for a model whose activations are float, or are rounded as it runs."""
