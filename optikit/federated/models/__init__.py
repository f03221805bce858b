"""The built-in models and the user's own. `layers`, `factory` and `description` do not import torch."""
