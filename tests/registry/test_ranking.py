import numpy as np
import pytest

from codifica.registry.ranking import OPENINGS, SequenceModel, Unit, transition_names

LABELS, FEATURES = ["a", "b", "c"], ["x", "y", "z"]


@pytest.mark.parametrize("length", [1, 2, 9, 2000])
def test_the_probabilities_are_those_of_forward_backward_in_log_space(length):
    random, names = np.random.default_rng(length), [*FEATURES, *transition_names(LABELS)]
    weights = random.normal(scale=10, size=(len(names), len(LABELS))).astype(np.float32)
    rows = dict(zip(names, weights.astype(float), strict=True))
    units = [Unit([random.choice(FEATURES), "unknown"], random.choice(OPENINGS)) for _ in range(length)]
    steps = [
        np.array([rows[f"{opening} after {label}"] for label in LABELS]) + rows[name] for (name, _), opening in units
    ]
    forward, backward = [rows[units[0].features[0]]], [np.zeros(len(LABELS))]
    for step, step_back in zip(steps[1:], steps[:0:-1], strict=True):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + step, 0))
        backward.append(np.logaddexp.reduce(step_back + backward[-1], 1))
    joint = np.array(forward) + backward[::-1]
    expected = np.exp(joint - np.logaddexp.reduce(joint, 1, keepdims=True))
    assert SequenceModel(LABELS, names, weights).probabilities(units) == pytest.approx(expected, abs=1e-5)
