from codifica import Document, Mention
from codifica.core.schemes import SCHEMES
from codifica.scoring.report import analyse_errors
from codifica.scoring.tracks import AnnotationSet


def side(*documents):
    return AnnotationSet.from_documents(
        Document(str(number), "", [Mention(start, end, "", "X", code) for start, end, code in spans])
        for number, spans in enumerate(documents)
    )


def test_a_worked_case():
    gold = side([(0, 5, "8140/3"), (10, 15, "8140/3"), (20, 25, "8500/3"), (30, 35, "9590/3")])
    predicted = side([(0, 5, "8140/3"), (10, 15, "8140/6"), (18, 22, "8010/32"), (35, 40, "8000/6")])
    analysis = analyse_errors(gold, predicted, ["ner", "norm"], SCHEMES["icdo"], seen={"8140/3"})
    assert analysis["mentions"] == {"exact": 2, "overlapping": 1, "missed": 1, "spurious": 1}
    accuracies = {name: (group["right"], group["mentions"]) for name, group in analysis["codes"].items()}
    assert accuracies == {"exact span": (1, 2), "overlapping span": (0, 1), "seen code": (1, 2), "unseen code": (0, 2)}
    assert analysis["wrong_parts"] == {"behaviour": 1, "histology": 1, "grade": 1}
    assert analysis["confusions"][0] == {"gold": "8140/3", "predicted": "8140/6", "count": 1}


def test_the_interval_surrounds_the_score_and_narrows_with_more_documents():
    def interval(count):
        gold, predicted = side(*[[(0, 5, None)]] * 2 * count), side(*[[(0, 5, None)], [(0, 4, None)]] * count)
        return analyse_errors(gold, predicted, ["ner"], SCHEMES["flat"], None)["intervals"]["ner"]

    (low, high), (near_low, near_high) = interval(10), interval(200)
    assert low < near_low < 0.5 < near_high < high
