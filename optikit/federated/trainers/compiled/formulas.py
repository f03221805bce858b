"""The element-by-element arithmetic of the models and optimizers. Each formula becomes one instruction."""

from collections.abc import Callable
from typing import TypeVar

from optikit.core.adam import ADAM_BETAS, ADAM_EPSILON
from optikit.federated.trainers.compiled.vectors import Vector

Formula = Callable[..., Vector | tuple[Vector, ...]]
_Formula = TypeVar("_Formula", bound=Formula)

FORMULAS: list[Formula] = []

# tanh(x) = x P(x²) / Q(x²) within 4e-7: a minimax fit on [0, 9], beyond which tanh rounds to 1.
_TANH_LIMIT = 9.0
_TANH_NUMERATOR = (1.3419822e-08, 2.0661262e-05, 0.0034989961, 0.1338398, 1.0)
_TANH_DENOMINATOR = (7.8047293e-07, 0.00032910384, 0.025890207, 0.467173, 1.0)


def _formula(function: _Formula) -> _Formula:
    FORMULAS.append(function)
    return function


def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = x.times_plus(coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = total.times_plus(x, coefficient)
    return total


def _sigmoid(x: Vector) -> Vector:
    return tanh(x * 0.5).times_plus(0.5, 0.5)


@_formula
def copy(x: Vector) -> Vector:
    return x


@_formula
def add(x: Vector, y: Vector) -> Vector:
    return x + y


@_formula
def multiply(x: Vector, y: Vector) -> Vector:
    return x * y


@_formula
def tanh(x: Vector) -> Vector:
    x = x.choose(">", _TANH_LIMIT, _TANH_LIMIT, x)
    x = x.choose("<", -_TANH_LIMIT, -_TANH_LIMIT, x)
    square = x * x
    return x * _polynomial(square, _TANH_NUMERATOR) / _polynomial(square, _TANH_DENOMINATOR)


@_formula
def tanh_backward(delta: Vector, output: Vector) -> Vector:
    return delta * (-output).times_plus(output, 1.0)


@_formula
def relu(x: Vector) -> Vector:
    return x.choose("<", 0.0, 0.0, x)


@_formula
def relu_backward(delta: Vector, output: Vector) -> Vector:
    return output.choose(">", 0.0, delta, 0.0)


@_formula
def gru(reset: Vector, keep: Vector, new: Vector, recalled: Vector, previous: Vector) -> tuple[Vector, ...]:
    """The three gates from their sums, and the next state. `recalled` is the state's part of `new`."""
    reset, keep = _sigmoid(reset), _sigmoid(keep)
    new = tanh(reset.times_plus(recalled, new))
    return reset, keep, new, keep.times_plus(previous - new, new)


@_formula
def gru_backward(
    reset: Vector, keep: Vector, new: Vector, recalled: Vector, previous: Vector, above: Vector, later: Vector
) -> tuple[Vector, ...]:
    """The gradients of `gru`'s five arguments, given its state's from the layer above and the next step."""
    delta = above + later
    of_new = tanh_backward(delta * (1 - keep), new)
    of_reset = of_new * recalled * reset * (1 - reset)
    of_keep = delta * (previous - new) * keep * (1 - keep)
    return of_reset, of_keep, of_new, of_new * reset, delta * keep


@_formula
def multiply_add(x: Vector, y: Vector, addend: Vector) -> Vector:
    return x.times_plus(y, addend)


@_formula
def proximal(gradient: Vector, weight: Vector, anchor: Vector, mu: Vector) -> Vector:
    return mu.times_plus(weight - anchor, gradient)


@_formula
def sgd(weight: Vector, gradient: Vector, rate: Vector) -> Vector:
    return (-rate).times_plus(gradient, weight)


@_formula
def momentum(
    weight: Vector, velocity: Vector, gradient: Vector, rate: Vector, decay: Vector
) -> tuple[Vector, ...]:
    velocity = decay.times_plus(velocity, gradient)
    return sgd(weight, velocity, rate), velocity


@_formula
def adam(
    weight: Vector, mean: Vector, square: Vector, gradient: Vector, rate: Vector, unbias: Vector
) -> tuple[Vector, ...]:
    """`rate` includes the bias correction of the mean, and `unbias` is that of the root of the square."""
    mean = (gradient - mean).times_plus(1 - ADAM_BETAS[0], mean)
    square = (gradient * gradient).times_plus(1 - ADAM_BETAS[1], square * ADAM_BETAS[1])
    direction = mean / square.sqrt().times_plus(unbias, ADAM_EPSILON)
    return sgd(weight, direction, rate), mean, square
