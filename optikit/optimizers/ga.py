"""A genetic algorithm: tournaments, an operator for each kind of parameter, and elitist survival."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from optikit.objectives.evaluation import Evaluation
from optikit.optimizers import operators
from optikit.optimizers.population import PopulationOptimizer, best_first
from optikit.space import Choice, Int, Permutation
from optikit.space.dimensions import Units


class Genetic(PopulationOptimizer):
    class Settings(PopulationOptimizer.Settings):
        tournament: int = Field(default=2, ge=1, le=1000)
        crossover_rate: float = Field(default=0.9, ge=0, le=1)
        mutation_rate: float | None = Field(default=None, ge=0, le=1)  # by default one parameter a child
        crossover_index: float = Field(default=3, ge=0)  # higher keeps children nearer their parents
        mutation_index: float = Field(default=15, ge=0)
        elites: int | None = Field(default=None, ge=0)  # parents that compete with the children; default all

    settings: Settings
    usual_population = 20

    def move(self) -> Units:
        mothers, fathers = self.positions[self.tournament()], self.positions[self.tournament()]
        unmated = self.rng.random((self.size, 1)) >= self.settings.crossover_rate
        return self.breed(mothers, np.where(unmated, mothers, fathers))

    def select(self, positions: Units, evaluations: Sequence[Evaluation]) -> None:
        elites = best_first(self.results)[: self.settings.elites]
        pool = np.concatenate([positions, self.positions[elites]])
        results = [*evaluations, *(self.results[elite] for elite in elites)]
        # Copies go last, or one good configuration would soon fill the population.
        seen = set()
        originals: list[int] = []
        copies: list[int] = []
        for member in best_first(results):
            genes = pool[member].tobytes()
            (copies if genes in seen else originals).append(member)
            seen.add(genes)
        survivors = (originals + copies)[: self.size]
        self.positions, self.results = pool[survivors], [results[member] for member in survivors]

    def tournament(self) -> list[int]:
        """For each child, the best of a few members drawn at random."""
        entrants = self.rng.integers(self.size, size=(self.size, self.settings.tournament)).tolist()
        return [min(group, key=lambda member: self.results[member].rank) for group in entrants]

    def breed(self, mothers: Units, fathers: Units) -> Units:
        settings, rng = self.settings, self.rng
        searched = sum(dimension.width > 0 for dimension in self.space.values())
        rate = 1 / max(searched, 2) if settings.mutation_rate is None else settings.mutation_rate
        mutated = rng.random(mothers.shape) < rate
        blended = operators.simulated_binary_crossover(mothers, fathers, settings.crossover_index, rng)
        children = np.where(
            mutated, operators.polynomial_mutation(blended, settings.mutation_index, rng), blended
        )

        for name, dimension in self.space.items():
            at = self.space.columns[name]
            if isinstance(dimension, Int):
                children[:, at] = operators.snap(dimension, children[:, at], blended[:, at], mutated[:, at])
            elif isinstance(dimension, Choice):
                children[:, at] = operators.breed_choices(
                    dimension, mothers[:, at], fathers[:, at], rate, rng
                )
            elif isinstance(dimension, Permutation):
                children[:, at] = operators.breed_orders(dimension, mothers[:, at], fathers[:, at], rate, rng)
        return children
