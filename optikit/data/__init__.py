"""Files, arrays and simulated signals as samples for training, and their partition among clients."""

from optikit.data.dataset import Dataset
from optikit.data.loading import load_dataset
from optikit.data.partitions import partition
from optikit.data.samples import FederatedData, Samples
from optikit.data.settings import DataSettings, PartitionSettings

__all__ = [
    "DataSettings",
    "Dataset",
    "FederatedData",
    "PartitionSettings",
    "Samples",
    "load_dataset",
    "partition",
]
