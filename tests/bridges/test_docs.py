import re

from tests.conftest import REPOSITORY


def run_examples(page):
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    names = {"__name__": "example"}
    for example in examples:
        exec(example, names)
    return names


def test_the_examples_of_each_direction_run():
    names = run_examples("bridges.md")
    objective, best = names["objective"], names["best"]
    assert objective(names["problem"].params_of(best.solution)) == best.target.fitness
    assert names["front"].F.shape[1] == 2
    assert len(names["study"].trials) == 20


def test_the_example_of_an_optimizer_of_ones_own_is_one():
    import optikit as ok
    from optikit.optimizers import Problem

    climber = run_examples("extending.md")["Climber"]
    optimizer = climber(Problem(ok.Space({"x": ok.Float(0, 1)}), budget=80), climber.Settings())
    while batch := optimizer.ask():
        for candidate in batch:
            optimizer.tell(candidate, abs(candidate.params["x"] - 0.9))
    assert optimizer.best.value < 0.02
