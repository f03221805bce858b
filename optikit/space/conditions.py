"""Which parameters of a space are active, given the values of those that their `when` names.

A parameter is active if each of its parents is active and has one of the listed values. Values are compared
by their number in `Dimension.to_numbers`, since a choice's values need be neither hashable nor comparable.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from optikit.core.errors import InputError, located, unknown
from optikit.core.values import plain
from optikit.space.dimensions import Choice, Dimension, Fixed, Int

Needs = dict[str, frozenset[int]]  # by parent, the numbers of the values that will do


class Conditions:
    """A listed value that its parent cannot take is passed over here; `check_values` refuses it."""

    def __init__(self, dimensions: Mapping[str, Dimension]) -> None:
        self._dimensions = dimensions
        given = {name: self._read(name) for name, dimension in dimensions.items() if dimension.when}
        self.order = _parents_first(dimensions, given)
        self.needs: dict[str, Needs] = {name: given[name] for name in self.order if name in given}
        self.parents = [name for name in self.order if any(name in needs for needs in given.values())]

    def inactive(self, params: Mapping[str, Any]) -> set[str]:
        inactive: set[str] = set()
        for name, needs in self.needs.items():
            if not inactive.isdisjoint(needs) or not self.are_met(name, params):
                inactive.add(name)
        return inactive

    def are_met(self, name: str, active: Mapping[str, Any]) -> bool:
        """Whether `name` is active, where `active` holds the active parameters before it in `order`."""
        return all(self._has(active, parent, numbers) for parent, numbers in self.needs.get(name, {}).items())

    def with_ancestors(self, names: Iterable[str]) -> list[str]:
        found = dict.fromkeys(names)
        for name in reversed(self.needs):
            if name in found:
                found |= dict.fromkeys(self.needs[name])
        return list(found)

    def meeting(self, names: Iterable[str], settled: Mapping[str, Any]) -> dict[str, list[Any]]:
        """The values that each ancestor may take if `names` are to be active beside the `settled` values.

        A name that cannot be, given the names before it, is passed over.
        """
        allowed = {p: frozenset([self._number(p, settled[p])]) for p in self.parents if p in settled}
        for name in names:
            narrowed = dict(allowed)
            for link in self.with_ancestors([name]):
                for parent, numbers in self.needs.get(link, {}).items():
                    narrowed[parent] = narrowed.get(parent, numbers) & numbers
            allowed = narrowed if all(narrowed.values()) else allowed
        return {name: [self._value(name, n) for n in sorted(numbers)] for name, numbers in allowed.items()}

    def remaining(self, settled: Collection[str], active: Mapping[str, Any]) -> dict[str, Dimension]:
        """The other parameters that may yet be active, each with the conditions that are still open.

        `settled` names some parameters and all their ancestors, and `active` holds the active ones' values.
        """
        left: dict[str, Dimension] = {}
        for name in self.order:
            dimension, needs = self._dimensions[name], self.needs.get(name, {})
            still_open = {p: values for p, values in (dimension.when or {}).items() if p not in settled}
            is_met = all(self._has(active, p, numbers) for p, numbers in needs.items() if p in settled)
            if name not in settled and is_met and still_open.keys() <= left.keys():
                left[name] = dimension.with_when(still_open) if needs else dimension
        return {name: left[name] for name in self._dimensions if name in left}

    def cases(self, parent: str) -> list[tuple[Any, int]]:
        """For each set of a parent's values that meet the same conditions: its first value, and its size."""
        listed = [needs[parent] for needs in self.needs.values() if parent in needs]
        named = frozenset().union(*listed)
        alike = defaultdict(list)
        for number in sorted(named):
            alike[tuple(number in numbers for numbers in listed)].append(number)
        cases = [(numbers[0], len(numbers)) for numbers in alike.values()]
        every = _numbers(self._dimensions[parent])
        if others := len(every) - len(named):
            cases.append((next(number for number in every if number not in named), others))
        return [(self._value(parent, number), size) for number, size in sorted(cases)]

    def count(self) -> float:
        """The distinct configurations. Groups of parameters that no condition links multiply."""
        counts = [self._count_linked(group) for group in self._linked_groups()]
        return math.inf if math.inf in counts else math.prod(counts)

    def _count_linked(self, group: Sequence[str]) -> float:
        first = group[0]
        if len(group) == 1:
            return self._dimensions[first].count
        linked = Conditions({name: self._dimensions[name] for name in group})
        counts = [
            (size, Conditions(linked.remaining([first], {first: value})).count())
            for value, size in linked.cases(first)
        ]
        return math.inf if any(n == math.inf for _, n in counts) else sum(size * n for size, n in counts)

    def _linked_groups(self) -> Iterator[list[str]]:
        group_of = {name: {name} for name in self.order}
        for name, needs in self.needs.items():
            joined = group_of[name].union(*(group_of[parent] for parent in needs))
            group_of |= dict.fromkeys(joined, joined)
        groups = defaultdict(list)
        for name in self.order:
            groups[id(group_of[name])].append(name)
        yield from groups.values()

    def _has(self, params: Mapping[str, Any], parent: str, numbers: frozenset[int]) -> bool:
        if parent in params:
            return self._number(parent, params[parent]) in numbers
        # A fixed value may go without saying.
        return isinstance(self._dimensions[parent], Fixed) and bool(numbers) and self.are_met(parent, params)

    def _read(self, name: str) -> Needs:
        needs = {}
        for parent, values in (self._dimensions[name].when or {}).items():
            with located(name, "when"):
                if parent not in self._dimensions:
                    raise unknown("parameter", parent, self._dimensions)
                if not isinstance(self._dimensions[parent], Choice | Int | Fixed):
                    cause = f'"{parent}" should be a choice, a whole number or a fixed value'
                    raise InputError(cause, name=parent)
            dimension = self._dimensions[parent]
            possible = [dimension.check(value) for value in values if _takes(dimension, value)]
            needs[parent] = frozenset(self._number(parent, value) for value in possible)
        return needs

    def _number(self, parent: str, value: Any) -> int:
        return int(next(iter(self._dimensions[parent].to_numbers(value)), 0))

    def _value(self, parent: str, number: int) -> Any:
        return self._dimensions[parent].from_numbers([number])


def check_values(
    name: str, dimensions: Mapping[str, Dimension], *, earlier: Mapping[str, Dimension] | None = None
) -> None:
    """Refuse a value in `name`'s conditions that its parent lacks, and lacked in any `earlier` form.

    A parent that has only ever been fixed has no list of values to go by.
    """
    for parent, values in (dimensions[name].when or {}).items():
        now = dimensions[parent]
        before = (earlier or {}).get(parent, now)
        if not (isinstance(now, Fixed) and isinstance(before, Fixed)):
            with located(name, "when", parent):
                for value in values:
                    if not _takes(now, value):
                        (now if isinstance(before, Fixed) else before).check(value)
                    elif isinstance(now, Choice):
                        _check_distinct(now, value)


def _takes(dimension: Dimension, value: Any) -> bool:
    try:
        dimension.check(value)
    except InputError:
        return False
    return True


def _check_distinct(choice: Choice, value: Any) -> None:
    """A store knows an object by its description alone."""
    value = choice.check(value)
    description = plain(value)
    is_object = isinstance(description, str) and not isinstance(value, str)
    if is_object and any(other is not value and plain(other) == description for other in choice.values):
        raise InputError(f"several of its values are described as {description}; give each its own repr")


def _numbers(parent: Dimension) -> range:
    return parent.values if isinstance(parent, Int) else range(int(parent.count))


def _parents_first(names: Iterable[str], needs: Mapping[str, Needs]) -> list[str]:
    try:
        return list(TopologicalSorter({name: needs.get(name, ()) for name in names}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"the conditions form a cycle: {cycle[0]} depends on {', which depends on '.join(cycle[1:])}"
        raise InputError(cause, key=f"{cycle[0]}.when", name=cycle[0]) from None
