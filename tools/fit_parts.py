"""Fit the models that tell a report from a case and find a report's parts. fit_registry.py runs it.

The reports are those of benchmarks/data: invented, and model-labelled. Each is also learned in capitals, wrapped, under
other headings, among other furniture, with its diagnosis first, and with legends and references that name cancers.
"""

import json
import random
import re
import sys
import zlib
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from layouts import (
    FURNITURE_PARTS,
    Printout,
    diagnosis_first,
    in_capitals,
    with_furniture,
    with_page_break,
    wrapped,
)
from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from codifica.io.exports.terminal import print_table
from codifica.registry.parts import (
    PartModels,
    document_type_features,
    line_units,
    sentence_units,
    without_lines,
    without_unticked,
)
from codifica.registry.ranking import OPENINGS, SequenceModel, transition_names
from codifica.text.lines import split_lines
from codifica.text.phrases import token
from codifica.text.segmentation import segment
from codifica.text.words import Words

ROOT = Path(__file__).parent.parent
DATA, PARTS_FILE = ROOT / "benchmarks/data", ROOT / "modeling/codifica/registry/parts.toml"
FOLDS = 5
#: A feature must occur in so many reports, which keeps people's and places' names out of the weights.
FEWEST_REPORTS = 4
#: The headings that `recomposed` replaces.
HEADING = re.compile(
    r"(?i)\W*(?:\d\W+)?(?:diagn|conclus|dx|macro|micro|descrip|examen|datos|antec|coment|nota|observ|inmunoh|muestra|material"
    r"|esp[eé]c|aden|addend|informe|resultado|intraop|bibliog|referen)[^\n:.]{0,35}[:\n]\s*"
)
HEADING_STYLES = (
    "{}: ",
    "{}: ",
    "{}:\n",
    "{}\n",
    "{}\n",
    "\n{}\n",
    "{}.- ",
    "[{}] ",
    "{1}. {0}\n",
    "** {} **\n",
    "{} > ",
    "{}. ",
)
EPOCHS, BATCH, FEATURE_DROPOUT, DECAY = 6, 64, 0.25, 0.02


def labelled_reports():
    paths = sorted([*DATA.glob("reports-*.jsonl"), *DATA.glob("printouts-*.jsonl")])
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def fold_of(row):
    """Return a report's fold. One laboratory's reports stay together, and a report with no layout goes by its id."""
    return zlib.crc32(row.get("layout", row["id"]).encode()) % FOLDS


def labelled_pieces():
    """Return each fold's loose headings and passages, by their kind and part."""
    folds = [defaultdict(list) for _ in range(FOLDS)]
    for number, piece in enumerate(map(json.loads, (DATA / "pieces.jsonl").read_bytes().splitlines())):
        kind = "heading" if "heading" in piece else "text"
        folds[number % FOLDS][kind, piece["part"]].append(piece[kind])
    return folds


def recomposed(report, pieces, chance):
    """Return the report with other headings, and with passages around its diagnosis that name cancers."""
    blocks = [(part, report.text[start:end].strip()) for part, start, end in report.runs()]
    parts = [part for part, _ in blocks]
    if "diagnosis" in parts:
        first, last = parts.index("diagnosis"), len(parts) - parts[::-1].index("diagnosis")
        for part, place in (
            ("references", last),
            ("legend", last),
            ("comment", last),
            ("provisional", first),
            ("clinical", first),
        ):
            if chance.random() < 0.22:
                blocks.insert(place, (part, chance.choice(pieces["text", part])))
    style, is_unknown = chance.choice(HEADING_STYLES), chance.random() < 0.2
    printed = []
    for number, (part, text) in enumerate(blocks):
        heading = HEADING.match(text)
        is_resumed = number > 1 and blocks[number - 2][0] == part
        if (
            pieces["heading", part]
            and not is_resumed
            and (heading or (part != "provisional" and chance.random() < 0.5))
        ):
            # A heading that means nothing leaves the model the words under it.
            title = "Xq " * chance.randint(1, 3) if is_unknown else chance.choice(pieces["heading", part])
            text = style.format(title.strip(), number) + text[heading.end() if heading else 0 :]
        printed.append(Printout.plain(text + "\n", part))
    return Printout.joined(*printed)


def reprints(row, pieces):
    """Yield the report, and the same report as other laboratories might print it."""
    report, chance = Printout.of(row), random.Random(row["id"])
    yield report

    def furniture(most):
        lines = pieces["text", "furniture"] + pieces["text", "header"]
        return "\n".join(chance.sample(lines, chance.randint(1, most)))

    for number in range(3):
        varied = diagnosis_first(report) if chance.random() < 0.3 else report
        varied = recomposed(varied, pieces, chance) if number else varied
        varied = with_page_break(varied, furniture(3), chance) if chance.random() < 0.4 else varied
        varied = with_furniture(varied, furniture(4), furniture(3)) if chance.random() < 0.4 else varied
        varied = wrapped(varied, chance.randrange(50, 100)) if chance.random() < 0.4 else varied
        yield in_capitals(varied) if chance.random() < 0.3 else varied


def line_example(report):
    """Return a report's lines as units, and the label of each: `furniture` or `content`."""
    words = Words.from_text(report.text)
    lines = split_lines(words)
    is_furniture = [all(report.parts[words.starts[w]] in FURNITURE_PARTS for w in line.words) for line in lines]
    return line_units(words, lines), ["furniture" if holds else "content" for holds in is_furniture]


def sentence_example(report, is_dropped):
    """Return a report's sentences as units, and the part of each. Three words of diagnosis make it the diagnosis."""
    words = Words.from_text(report.text)
    segmentation = segment(Words.from_text(without_unticked(without_lines(words, split_lines(words), is_dropped))))
    labels = []
    for sentence in segmentation.segments:
        counts = Counter(report.parts[segmentation.words.ends[word] - 1] for word in sentence.words)
        labels.append("diagnosis" if counts["diagnosis"] > 2 else counts.most_common(1)[0][0])
    return sentence_units(segmentation, [*map(token, segmentation.words.forms)]), labels


def sequence_examples(row, pieces):
    """Return the report's examples for the furniture model and for the parts model."""
    lines, sentences = [], []
    for number, report in enumerate(reprints(row, pieces)):
        lines.append(line_example(report))
        # The parts model also meets furniture that the other model has let through.
        chance = random.Random(f"{row['id']}{number}")
        is_dropped = [label == "furniture" and (number < 3 or chance.random() < 0.7) for label in lines[-1][1]]
        sentences.append(sentence_example(report, is_dropped))
    return lines, [example for example in sentences if example[0]]


def fit_sequence(by_report):
    """Fit a conditional random field to each report's examples, by AdamW on the log likelihood."""
    examples = sorted(chain.from_iterable(by_report), key=lambda example: len(example[0]))
    counts = Counter()
    for printouts in by_report:
        counts.update({name for units, _ in printouts for unit in units for name in unit.features})
    names = sorted(name for name, count in counts.items() if count >= FEWEST_REPORTS)
    labels = sorted({label for _, unit_labels in examples for label in unit_labels})
    rows = {name: row for row, name in enumerate(names)}
    batches = [tensors(examples[start : start + BATCH], rows, labels) for start in range(0, len(examples), BATCH)]
    torch.manual_seed(0)
    weights = torch.zeros(len(names), len(labels), requires_grad=True)
    transitions = torch.zeros(len(OPENINGS), len(labels), len(labels), requires_grad=True)
    optimiser = torch.optim.AdamW(
        [{"params": weights}, {"params": transitions, "weight_decay": 0}], 0.04, weight_decay=DECAY
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for number in torch.randperm(len(batches)):
            optimiser.zero_grad()
            sequence_loss(weights, transitions, *batches[number]).backward()
            optimiser.step()
            schedule.step()
    kept = (weights.abs().amax(1) >= 0.15).numpy() | (np.array(names) == "bias")
    names = [*np.array(names)[kept].tolist(), *transition_names(labels)]
    return SequenceModel(labels, names, torch.cat([weights[kept], transitions.flatten(0, 1)]).detach().numpy().round(1))


def tensors(examples, rows, labels):
    """Return a batch's features with the offset of each unit's, then its openings, labels and mask, by step."""
    steps = max(len(units) for units, _ in examples)
    features, offsets, table = [], [], torch.zeros(3, steps, len(examples), dtype=torch.long)
    for step in range(steps):
        for number, (units, unit_labels) in enumerate(examples):
            offsets.append(len(features))
            if step < len(units):
                features += [rows[name] for name in units[step].features if name in rows]
                table[:, step, number] = torch.tensor(
                    [OPENINGS.index(units[step].opening), labels.index(unit_labels[step]), 1]
                )
    return torch.tensor(features), torch.tensor(offsets), *table


def sequence_loss(weights, transitions, features, offsets, openings, labels, mask):
    """Return a batch's negative log likelihood under the conditional random field, with some features dropped."""
    kept = torch.nn.functional.dropout(torch.ones(len(features)), FEATURE_DROPOUT)
    scores = torch.nn.functional.embedding_bag(features, weights, offsets, mode="sum", per_sample_weights=kept)
    scores = scores.view(*labels.shape, -1)
    right = (scores.gather(2, labels[..., None])[..., 0] * mask).sum()
    right += (transitions[openings[1:], labels[:-1], labels[1:]] * mask[1:]).sum()
    total = scores[0]
    for step_scores, step_transitions, is_present in zip(scores[1:], transitions[openings[1:]], mask[1:], strict=True):
        total = torch.where(
            is_present[:, None] > 0, (total[..., None] + step_transitions).logsumexp(1) + step_scores, total
        )
    return (total.logsumexp(1).sum() - right) / BATCH


def document_type_example(text):
    segmentation = segment(Words.from_text(text))
    words, word_value, layout = document_type_features(segmentation, [*map(token, segmentation.words.forms)])
    return dict.fromkeys(filter(str.isalpha, words), word_value) | layout


def document_type_examples(rows, cases):
    """Return the fold, the features and whether it is a case, of whole texts, excerpts, and reports with a story."""
    examples, chance = [], random.Random(0)
    stories = [re.split(r"(?<=\.)\s+", case) for case in cases]
    for number, (case, sentences) in enumerate(zip(cases, stories, strict=True)):
        excerpt = sentences[: chance.randint(4, 10)]
        examples += [(number % FOLDS, document_type_example(text), True) for text in (case, " ".join(excerpt))]
    for row in rows:
        report = Printout.of(row)
        examples.append((fold_of(row), document_type_example(report.text), False))
        story = " ".join(" ".join(chance.choice(stories)[1 : chance.randint(2, 9)]).split())
        for end in [end for part, _, end in report.runs() if part == "clinical"][:1]:
            if re.search(r"(?i)diagn[oó]stic|conclusi", report.text[end:]):
                with_story = f"{report.text[:end].rstrip()} {story}\n{report.text[end:]}"
                examples.append((fold_of(row), document_type_example(with_story), False))
    return examples


def fit_document_type(examples):
    """Return the weights of a logistic regression that tells a case from a report."""
    vectoriser = DictVectorizer()
    inputs = csr_array(vectoriser.fit_transform([features for _, features, _ in examples]))
    is_common = (inputs != 0).sum(0) >= 5 * FEWEST_REPORTS
    model = LogisticRegression(C=30, fit_intercept=False, max_iter=500, class_weight={False: 3, True: 1})
    model.fit(inputs[:, is_common], [is_case for *_, is_case in examples])
    weights = zip(vectoriser.get_feature_names_out()[is_common], model.coef_[0].round(1).tolist(), strict=True)
    return {name: weight for name, weight in weights if abs(weight) >= 0.3}


def fit_part_models(rows, cases):
    """Return the models that are fitted without each fold, and last those that are fitted on everything."""
    pieces = labelled_pieces()
    examples = [(fold_of(row), *sequence_examples(row, pieces[fold_of(row)])) for row in rows]
    texts, fitted, right = document_type_examples(rows, cases), [], Counter()
    for fold in (*range(FOLDS), None):
        models = PartModels(
            fit_document_type([example for example in texts if example[0] != fold]),
            fit_sequence([lines for report_fold, lines, _ in examples if report_fold != fold]),
            fit_sequence([sentences for report_fold, _, sentences in examples if report_fold != fold]),
        )
        fitted.append(models)
        for _, features, is_case in (example for example in texts if example[0] == fold):
            logit = sum(models.case_weights.get(name, 0) * value for name, value in features.items())
            right["text", "case" if is_case else "report", (logit > 0) == is_case] += 1
        for _, lines, sentences in (example for example in examples if example[0] == fold):
            for unit, model, (units, labels) in (
                ("line", models.furniture, lines[0]),
                ("sentence", models.parts, sentences[0]),
            ):
                predicted = model.probabilities(units).argmax(1)
                right.update(
                    (unit, label, model.labels[best] == label) for label, best in zip(labels, predicted, strict=True)
                )
    table = [
        {"unit": unit, "label": label, "per cent": 100 * right[unit, label, True] / total, "of": total}
        for unit, label in sorted({key[:2] for key in right})
        if (total := right[unit, label, True] + right[unit, label, False])
    ]
    print_table(table, sys.stdout, "labelled rightly, cross-validated by layout")
    return fitted


def write_part_models(models):
    def in_tenths(rows):
        return "".join(f"{name}\t{' '.join(str(round(10 * value)) for value in values)}\n" for name, values in rows)

    text = "# Written by tools/fit_parts.py. Each line has a feature and its weights, in tenths.\n"
    text += f"genre = '''\n{in_tenths((name, [weight]) for name, weight in models.case_weights.items())}'''\n"
    for name, model in (("furniture", models.furniture), ("parts", models.parts)):
        text += f"\n[{name}]\nlabels = {json.dumps(model.labels)}\n"
        text += f"weights = '''\n{in_tenths(zip(model.names, model.weights, strict=True))}'''\n"
    PARTS_FILE.write_text(text, encoding="utf-8")
