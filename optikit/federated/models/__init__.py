"""The built-in models and the user's own. Only a user's code makes `description` import torch."""
