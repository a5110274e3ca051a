"""Train every MEDDOPROF normaliser on train, and compare them on dev. Runs that have ended are not repeated.

Accuracy is on the gold spans. For NORM F1, the dictionary and the hierarchical heads find their own spans, and
the other linkers are given those of the bundled recipe's tagger.
"""

import argparse
import sys
from pathlib import Path

import codifica
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.models.base import Annotator, hosted
from codifica.scoring.tracks import strict_figures
from codifica.text.words import wording

RECIPES = {
    "dictionary": "meddoprof-dictionary",
    "hierarchical heads": "meddoprof-joint-small",
    "seq2seq": "meddoprof-seq2seq",
    "semantic, united": "meddoprof-semantic",
    "semantic, separate": "meddoprof-semantic-separate",
    "bundled linker": "meddoprof",
}


def accuracies(model, train: list[codifica.Document], dev: list[codifica.Document]) -> dict[str, float]:
    mentions = [mention for document in dev for mention in document.mentions]
    if isinstance(model, Annotator):
        by_document = hosted(model).pipeline().rank_mentions(dev, 5)
        ranked = [[code for code, _ in ranking] for rankings in by_document for ranking in rankings]
    else:
        linked = model.link([m.text for m in mentions], 5, [m.label for m in mentions])
        ranked = [[scored.code for scored in codes] for codes in linked]
    wordings = {wording(mention.text) for document in train for mention in document.mentions}
    codes = {mention.code for document in train for mention in document.mentions}
    pairs = list(zip(mentions, ranked, strict=True))

    def share(pairs, is_right=lambda mention, ranked: ranked[:1] == [mention.code]) -> float:
        return 100 * sum(is_right(*pair) for pair in pairs) / len(pairs)

    def group(code: str) -> str:
        return hosted(model).task.scheme.isco_group(code) or code

    return {
        "all": share(pairs),
        **{label: share([pair for pair in pairs if pair[0].label == label]) for label in hosted(model).task.labels},
        "unseen wording": share([pair for pair in pairs if wording(pair[0].text) not in wordings]),
        "unseen code": share([pair for pair in pairs if pair[0].code not in codes]),
        "ISCO group": share(pairs, lambda mention, ranked: [*map(group, ranked[:1])] == [group(mention.code)]),
        "recall at 5": share(pairs, lambda mention, ranked: mention.code in ranked),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("terminology", type=Path)
    parser.add_argument("out", type=Path, help="a folder for the runs")
    arguments = parser.parse_args()
    splits = read_splits(arguments.corpus)
    train, dev, rows = splits["train"], splits["dev"], []
    for recipe in RECIPES.values():
        codifica.train(recipe, splits, arguments.out / recipe, arguments.terminology)
    for name, recipe in RECIPES.items():
        model = annotator = codifica.load(arguments.out / recipe)
        if not isinstance(model, Annotator):
            annotator = codifica.load(arguments.out / "meddoprof")
            annotator.set_linker(model)
        end_to_end = strict_figures("meddoprof", dev, annotator.annotate(dev))["NORM"]
        rows.append({"linker": name, **accuracies(model, train, dev), "NORM F1": end_to_end})
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
