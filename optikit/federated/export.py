"""A trained model's architecture as a Python file, for use where optikit is not installed."""

from importlib.resources import files

from optikit.federated.models.description import model_cost
from optikit.federated.models.factory import find_factory
from optikit.federated.settings import ModelSettings

_BUILT_IN = '''

def build_model() -> nn.Module:
    """The architecture, ready for `load_state_dict`."""
    return build_network({arguments})
'''

_FROM_MODULE = '''"""The model of an optikit study, from the factory that it was trained with."""

import importlib


def build_model():
    """The architecture, ready for `load_state_dict`."""
    return importlib.import_module({place!r}).{name}(**{arguments!r})
'''

_FROM_FILE = '''"""The model of an optikit study, from the factory that it was trained with."""

import importlib.util
import sys
from pathlib import Path

FACTORY_FILE = Path({place!r})  # change this if the file moves


def build_model():
    """The architecture, ready for `load_state_dict`."""
    sys.path.append(str(FACTORY_FILE.parent))  # the file may import its neighbours
    specification = importlib.util.spec_from_file_location("_model_factory", FACTORY_FILE)
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module.{name}(**{arguments!r})
'''


def standalone_source(model: ModelSettings, input_shape: tuple[int, ...], outputs: int) -> str:
    """A file whose `build_model()` takes a training's weights. It needs torch, and any factory."""
    input_shape = tuple(input_shape)
    model_cost(model, input_shape, outputs)  # refuses a model that does not fit these shapes
    if model.factory is not None:
        factory = find_factory(model)
        template = _FROM_FILE if factory.place.endswith(".py") else _FROM_MODULE
        arguments = factory.arguments(model, input_shape, outputs)
        return template.format(place=factory.place, name=factory.name, arguments=arguments)

    settings = model.model_dump(include={"hidden_size", "depth", "dropout", "batch_norm"})
    written = [
        repr((model.kind, input_shape, outputs))[1:-1],
        *(f"{key}={settings[key]}" for key in settings),
    ]
    networks = files("optikit.federated.models").joinpath("networks.py").read_text(encoding="utf-8")
    return networks + _BUILT_IN.format(arguments=", ".join(written))
