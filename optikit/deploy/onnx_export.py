"""A predictor as one ONNX model, from raw samples to answers, checked in onnxruntime before it is written."""

import io
import json
import warnings
from itertools import chain
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper

from optikit.core.errors import InputError
from optikit.core.randomness import generator
from optikit.data.targets import head_spans, probabilities
from optikit.deploy.onnx_inputs import Graph, Value, joined, model_inputs
from optikit.deploy.predictor import Predictor
from optikit.federated.models.references import blaming

TOLERANCE = 1e-4
_OPSET = 18
_CHECKED_SAMPLES = 64


def onnx_model(predictor: Predictor) -> onnx.ModelProto:
    model, graph = _network(predictor), Graph()
    inputs = model_inputs(Value(graph, "samples"), predictor.preprocessing, predictor.sample_shape)
    inputs.shaped(*predictor.input_shape).then("Cast", to=TensorProto.FLOAT, called="inputs")
    before = len(graph.nodes)
    outputs = _answers(Value(graph, "outputs"), predictor)
    nodes = [*graph.nodes[:before], *model.graph.node, *graph.nodes[before:]]
    samples = helper.make_tensor_value_info("samples", TensorProto.DOUBLE, ["n", *predictor.sample_shape])
    constants = [*model.graph.initializer, *graph.constants]
    model.graph.CopyFrom(helper.make_graph(nodes, "optikit", [samples], outputs, constants))
    helper.set_model_props(model, {key: json.dumps(value) for key, value in _described(predictor).items()})
    onnx.checker.check_model(model)
    return model


def _network(predictor: Predictor) -> onnx.ModelProto:
    buffer, example = io.BytesIO(), torch.ones(2, *predictor.input_shape)
    # Tracing takes a tenth of the time of torch.export, and keeps recurrent layers whole.
    with warnings.catch_warnings(action="ignore"), blaming("exporting the module to ONNX"):
        torch.onnx.export(
            predictor.network,
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["inputs"],
            output_names=["outputs"],
            dynamic_axes={"inputs": {0: "n"}, "outputs": {0: "n"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def _answers(outputs: Value, predictor: Predictor) -> list[onnx.ValueInfoProto]:
    declare, told = helper.make_tensor_value_info, predictor.preprocessing
    if scaling := told["target_scaling"]:
        values = outputs.then("Cast", to=TensorProto.DOUBLE) * np.array(scaling["scale"])
        values.then("Add", np.array(scaling["mean"]), called="values")
        return [declare("values", TensorProto.DOUBLE, ["n", len(scaling["mean"])])]
    heads = told.get("heads") or {"": predictor.classes}
    names = Value(outputs.graph, outputs.graph.name_of(np.array(list(chain(*heads.values())), dtype=object)))
    chosen = [
        outputs.part(s.start, s.stop).then("ArgMax", axis=1) + s.start for s in head_spans(heads).values()
    ]
    names.then("Gather", joined(chosen), called="labels")
    first = (
        outputs.then("Softmax", called="probabilities")
        if predictor.classes
        else outputs.then("Identity", called="scores")
    )
    width = sum(map(len, heads.values()))
    return [
        declare(first.name, TensorProto.FLOAT, ["n", width]),
        declare("labels", TensorProto.STRING, ["n", len(heads)]),
    ]


def _described(predictor: Predictor) -> dict[str, Any]:
    told = predictor.preprocessing
    flags = [f"{name}={value}" for name, known in told.get("categories", {}).items() for value in known]
    facts = {
        key: told.get(key) for key in ("kind", "channels", "lengths", "window", "rate", "classes", "heads")
    }
    facts |= {"columns": [*told.get("numeric", ()), *flags], "targets": predictor.targets}
    return {key: value for key, value in facts.items() if value}


def checked_difference(
    model: onnx.ModelProto, predictor: Predictor, samples: NDArray[np.float64] | None
) -> float:
    """How far onnxruntime is from the predictor: in probability, or relative to the network's outputs."""
    samples = (
        _made_up(predictor)
        if samples is None
        else samples[~np.isnan(samples.reshape(len(samples), -1)).any(axis=1)]
    )
    samples = samples[:: max(len(samples) // (16 * _CHECKED_SAMPLES), 1)]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # a failure is raised too
    # A softmax far from the training data saturates and hides any error, so its logits are compared too.
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output.append(helper.make_tensor_value_info("outputs", TensorProto.FLOAT, None))
    with blaming("running the ONNX model", "onnxruntime"):
        session = onnxruntime.InferenceSession(probed.SerializeToString(), options, ["CPUExecutionProvider"])
        answers, *_, outputs = session.run(None, {"samples": samples})
    ours = predictor.outputs(samples)
    if scaling := predictor.preprocessing["target_scaling"]:
        answers = (answers - scaling["mean"]) / scaling["scale"]
    expected = probabilities(ours) if predictor.classes else ours
    difference = float(np.maximum(_relative(outputs, ours), _relative(answers, expected)))
    if not difference <= TOLERANCE:
        raise InputError(
            f"onnxruntime differs from the predictor by {difference:.2g}, so nothing was written"
        )
    return difference


def _relative(theirs: NDArray[Any], ours: NDArray[Any]) -> float:
    return float((np.abs(theirs - ours) / np.maximum(np.abs(ours).max(axis=1, keepdims=True), 1)).max())


def _made_up(predictor: Predictor) -> NDArray[np.float64]:
    """Noise with the training data's means and spreads. A flag or an unscaled input is 0 or 1."""
    told, shape, random = predictor.preprocessing, predictor.sample_shape, generator(0, "onnx check")
    samples = random.integers(0, 2, (_CHECKED_SAMPLES, *shape)).astype(np.float64)
    if scaling := told["scaling"]:
        repeats = told["lengths"] if "lengths" in told and len(shape) == 1 else 1
        mean, scale = (np.repeat(scaling[key], repeats) for key in ("mean", "scale"))
        scaled = np.setdiff1d(np.arange(len(mean)), scaling.get("unscaled", ())).astype(int)
        values = np.moveaxis(samples, 1, -1) if len(shape) == 3 else samples
        values[..., scaled] = random.normal(mean[scaled], scale[scaled], values[..., scaled].shape)
    return samples
