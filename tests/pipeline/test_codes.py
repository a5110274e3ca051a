import numpy as np
import pytest

import codifica
from codifica.training.scores import calibration_error, fit_curve


def test_suggested_codes_come_last_and_no_mention_carries_them(root):
    text = (root / "examples/cantemist/mama.txt").read_text(encoding="utf-8") + " Tumor fusocelular atípico mixoide."
    document = codifica.load("cantemist").annotate(text)
    suggested = [code.suggested for code in document.codes]
    assert suggested == sorted(suggested) and suggested[-1]
    assert {code.code for code in document.codes if not code.suggested} == {m.code for m in document.mentions}
    assert [code.score for code in document.codes] == sorted((code.score for code in document.codes), reverse=True)
    assert all(len(m.alternatives) == 3 and m.alternatives[0].score <= m.score for m in document.mentions)


def test_calibration_recovers_a_known_distortion():
    random = np.random.default_rng(0)
    odds = random.normal(1, 3, 20_000)
    scores, right = 1 / (1 + np.exp(-odds)), random.random(len(odds)) < 1 / (1 + np.exp(-0.5 * odds + 0.3))
    assert fit_curve(scores, right) == pytest.approx([0.5, -0.3], abs=0.04)
    assert calibration_error(np.array([0.95, 0.95, 0.25, 0.25]), np.array([1, 1, 1, 0])) == pytest.approx(0.15)
