from dataclasses import replace

import numpy as np
import pytest
import torch

from codifica.compact.heads import AxisDecoder, CodeTree
from codifica.core.task import TASKS, Task
from codifica.io.lists.terminology import read_terminology
from codifica.models.layers import TreeHeads
from codifica.pipeline.analysis import WordScores

TUMOURS = replace(TASKS["cantemist"], codes=["8140/3", "8141/6", "9590/3"])
OCCUPATIONS = replace(TASKS["meddoprof"], codes=["011", "11", "221", "2211", "2211.1", "2212", "310.2", "SCTID: 1"])


def logits(*probabilities):
    return [np.log([values]) for values in probabilities]


def test_a_codes_probability_is_the_product_of_the_three_heads():
    probabilities = [0.1, 0.8, 0.1], [0.1, 0.6, 0.3], [0.1, 0.4, 0.5]
    [free] = AxisDecoder(TUMOURS, valid_codes_only=False).rank(logits(*probabilities), 1)
    [valid] = AxisDecoder(TUMOURS, valid_codes_only=True).rank(logits(*probabilities), 1)
    assert free == [("8140/6", pytest.approx(0.8 * 0.6 * 0.5))]
    assert valid == [("8140/3", pytest.approx(0.8 * 0.6 * 0.4))]


@pytest.mark.parametrize(("fourth_digit", "tag"), [([0.1, 0.6, 0.3], 1), ([0.4, 0.3, 0.3], 0)])
def test_a_word_is_outside_if_any_code_head_says_so(fourth_digit, tag):
    heads = logits([0.1, 0.8, 0.1], fourth_digit, [0.1, 0.4, 0.5])
    assert AxisDecoder(TUMOURS, False).veto(heads, np.array([[0.01, 0.98, 0.01]])).argmax() == tag


def test_a_mention_takes_the_code_with_the_highest_mean_probability():
    scores = WordScores(np.zeros((3, 3)), codes={0: [("a", 0.9)], 1: [("b", 0.6)], 2: [("b", 0.6)]})
    assert scores.span_codes(range(3))[0] == ("b", pytest.approx(0.4))


def walked_back(task):
    tree = CodeTree(task)
    scores = np.zeros((len(task.codes), len(tree.owner)), np.float32)
    np.put_along_axis(scores, tree.targets(np.arange(len(task.codes))), 1, 1)
    return [task.codes[code] for code in tree.walk(scores)]


def test_inner_nodes_leaves_and_snomed_codes_survive_the_tree():
    assert walked_back(OCCUPATIONS) == OCCUPATIONS.codes


def test_every_official_occupation_code_survives_the_tree(corpora):
    codes = sorted(read_terminology(corpora / "meddoprof_valid_codes.tsv", OCCUPATIONS.scheme).terms)
    task = replace(OCCUPATIONS, codes=codes)
    assert len(codes) == 3558
    assert walked_back(task) == codes
    assert 700 < CodeTree(task).classifier_count < 1100


def test_the_fused_nodes_are_each_a_softmax():
    heads, states = TreeHeads(CodeTree(OCCUPATIONS), 4), torch.randn(2, 4)
    fused = heads.log_probabilities(states)
    assert heads.tree.log_probabilities(heads.choices(states).detach().numpy()) == pytest.approx(
        fused.detach(), abs=1e-5
    )
    for node in range(heads.tree.classifier_count):
        choices = heads.tree.owner == node
        torch.testing.assert_close(fused[:, choices], heads.choices(states)[:, choices].log_softmax(1))


@pytest.mark.parametrize("task", [TUMOURS, OCCUPATIONS])
def test_a_task_survives_its_stored_form(task):
    assert Task.from_dict(task.to_dict()) == task
