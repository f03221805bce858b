"""Objective files of the kind "hierarchical"."""

from pydantic import Field

from optikit.data import Dataset
from optikit.errors import located
from optikit.federated.models.description import model_cost
from optikit.federated.settings import ModelSettings, TrainingSettings
from optikit.objectives.deployments import Clock, DeploymentSettings
from optikit.objectives.federated_files import FederatedFile, anchored
from optikit.objectives.files import Loading
from optikit.objectives.hierarchical import HierarchicalLoss, HierarchicalObjective


class HierarchicalFile(FederatedFile):
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    deployment: DeploymentSettings

    def build(self, loading: Loading) -> HierarchicalObjective:
        weights, dataset = self.weights(loading), self.dataset(loading)
        with located(loading.path):
            model = self.anchored_model(loading.path.parent)
            clock = self._clock(loading, dataset)
            names, edge_of = clock.reference.client_names, clock.reference.edge_of
            parts = (dataset, self.partition, names, model, self.training, self.training_seed)
            loss = self.shared_loss(
                loading, [names, edge_of], lambda: HierarchicalLoss(*parts, edge_of=edge_of)
            )
        with loading.space(self.space, permutation_size=clock.reference.clients) as space:
            return HierarchicalObjective(
                space, loss, clock, weights, loss_on=self.loss_on, name=loading.path.stem
            )

    def _clock(self, loading: Loading, dataset: Dataset) -> Clock:
        """Timings describe the model and batch that the file itself gives, whatever overrides them."""
        folder = loading.path.parent
        with located("model"):
            timed = anchored(ModelSettings.parse(loading.content.get("model", {})), folder)
            cost = model_cost(timed, dataset.input_shape, dataset.outputs)
        with located("training"):
            batch_size = TrainingSettings.parse(loading.content.get("training", {})).batch_size
        with located("deployment"):
            return Clock(self.deployment, folder, cost, batch_size)
