"""The keys that every federated objective file has."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from optikit._user_code import make_importable
from optikit.data import Dataset
from optikit.data.loading import load_dataset
from optikit.data.settings import DataSettings, PartitionSettings
from optikit.errors import located
from optikit.federated.settings import ModelSettings
from optikit.objectives.federated import LossOn
from optikit.objectives.federated_loss import FederatedLoss
from optikit.objectives.files import Loading, ObjectiveFile
from optikit.objectives.loss import digest_of
from optikit.objectives.loss_time import Weights

_Loss = TypeVar("_Loss", bound=FederatedLoss[Any])


class FederatedFile(ObjectiveFile):
    loss_weight: float = 0.6
    time_weight: float = 0.4
    time_scale: float
    loss_on: LossOn = "validation"
    training_seed: int = Field(default=0, ge=0, lt=2**63)
    data: DataSettings = Field(default_factory=lambda: DataSettings.parse({}))
    partition: PartitionSettings = Field(default_factory=lambda: PartitionSettings.parse({}))
    model: ModelSettings = Field(default_factory=ModelSettings)

    def weights(self, loading: Loading) -> Weights:
        with located(loading.path):
            return Weights(self.loss_weight, self.time_weight, self.time_scale)

    def dataset(self, loading: Loading) -> Dataset:
        key = digest_of(["dataset", self.data.model_dump(mode="json")])
        if key not in loading.shared:
            loading.shared[key] = load_dataset(self.data, folder=loading.path.parent, source=loading.data)
        return loading.shared[key]  # type: ignore[no-any-return]

    def anchored_model(self, folder: Path) -> ModelSettings:
        return anchored(self.model, folder)

    def shared_loss(self, loading: Loading, distinct_by: Any, make: Callable[[], _Loss]) -> _Loss:
        """Scenarios that train alike share one loss, so their data goes to a worker once."""
        tables = self.model_dump(
            mode="json", include={"data", "partition", "model", "training", "training_seed"}
        )
        key = digest_of(["loss", tables, distinct_by])
        if key not in loading.shared:
            loading.shared[key] = make()
            with located("partition"):
                loading.shared[key].data()
        return loading.shared[key]  # type: ignore[no-any-return]


def anchored(model: ModelSettings, folder: Path) -> ModelSettings:
    """`model` with a factory that is found from any working folder."""
    place, _, function = (model.factory or "").rpartition(":")
    if place.endswith(".py"):
        return model.model_copy(update={"factory": f"{(folder / place).absolute()}:{function}"})
    if place:
        make_importable(folder, Path.cwd())
    return model
