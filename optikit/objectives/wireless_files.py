"""Objective files of the kind "wireless"."""

from pydantic import Field

from optikit.data import Dataset
from optikit.errors import InputError, located
from optikit.federated.models.description import model_cost
from optikit.federated.wireless.settings import RewardSettings, WirelessTraining
from optikit.objectives.federated_files import FederatedFile
from optikit.objectives.files import Loading
from optikit.objectives.wireless import WirelessObjective
from optikit.objectives.wireless_charts import Target
from optikit.objectives.wireless_loss import WirelessLoss
from optikit.objectives.wireless_policies import ControllerSettings, PolicyShelf
from optikit.schedule.wireless import RadioSettings


class WirelessFile(FederatedFile):
    target: float | None = Field(default=None, gt=0, le=1)  # a validation accuracy, or an R²
    training: WirelessTraining = Field(default_factory=WirelessTraining)
    radio: RadioSettings = Field(default_factory=RadioSettings)
    reward: RewardSettings = Field(default_factory=RewardSettings)
    controller: ControllerSettings = Field(default_factory=ControllerSettings)
    policies: dict[str, str] = Field(default_factory=dict)  # the user's own, by name

    paths = ("policies",)

    def build(self, loading: Loading) -> WirelessObjective:
        weights, dataset, folder = self.weights(loading), self.dataset(loading), loading.path.parent
        with located(loading.path):
            model = self.anchored_model(folder)
            with located("model"):
                model_cost(model, dataset.input_shape, dataset.outputs)
            parts = (dataset, self.partition, self._client_names(dataset), model, self.training)
            loss = self.shared_loss(
                loading,
                self.model_dump(mode="json", include={"radio", "reward", "controller", "policies"}),
                lambda: WirelessLoss(
                    *parts,
                    self.training_seed,
                    radio=self.radio,
                    reward=self.reward,
                    shelf=PolicyShelf(self.controller, self.policies, folder),
                ),
            )
            with located("training"):
                loss.shelf.reads(self.training.policy)
                loss.setup({})
        metric = "r2" if dataset.classes is None else "accuracy"
        target = None if self.target is None else Target(metric, self.target)
        with loading.space(self.space) as space:
            return WirelessObjective(
                space, loss, weights, target=target, loss_on=self.loss_on, name=loading.path.stem
            )

    def _client_names(self, dataset: Dataset) -> tuple[str, ...]:
        """Clients that the data names are matched to the radio's lists in the order of their names."""
        count, named = self.radio.clients, dataset.client_names
        if self.partition.kind != "column" or named is None:
            return tuple(f"client {number}" for number in range(count))
        if len(named) != count:
            raise InputError(f"radio.clients is {count}, but the data names {len(named)} clients")
        return named
