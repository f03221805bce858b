"""Files, arrays and simulated signals as samples for training, and their partition among clients."""

from optikit.data.dataset import Dataset

__all__ = ["Dataset"]
