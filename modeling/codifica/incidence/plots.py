"""The report's plots, as SVG to put inside the page."""

import io
from collections.abc import Callable, Mapping, Sequence

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from codifica.incidence.cases import AGE_GROUPS, MALIGNANT_BUT_SKIN
from codifica.incidence.counts import Counts
from codifica.incidence.tables import leading_sites
from codifica.incidence.wording import Wording

#: These stay apart for colour-blind readers, and in grey.
_COLOURS = {"male": "#1f5f99", "female": "#e08a2e", "unknown": "#9aa5b1"}
_WIDTH_INCHES = 10
_MOST_LABELLED_BARS = 18
_STYLE = {
    # Text stays text, which can be searched and read aloud.
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8793a1",
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "grid.color": "#e3e7ee",
    "legend.frameon": False,
}


def draw_plots(counts: Counts, words: Wording) -> dict[str, str]:
    """Return each plot by the name of the table that it goes with. A plot with nothing to show is left out."""
    drawers: dict[str, Callable[[Counts, Wording], Figure | None]]
    drawers = {"leading": _leading_sites, "by_age": _cases_by_age, "by_year": _cases_by_year}
    plots = {}
    for name, draw in drawers.items():
        # The salt keeps the ids of one plot's shapes apart from another's.
        with style.context(["default", _STYLE | {"svg.hashsalt": name}]):
            if figure := draw(counts, words):
                file = io.StringIO()
                figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
                plots[name] = file.getvalue()[file.getvalue().index("<svg") :]
    return plots


def _leading_sites(counts: Counts, words: Wording) -> Figure | None:
    panels = leading_sites(counts).items()
    if not panels:
        return None
    most_sites = max(len(sites) for _, sites in panels)
    figure = Figure((_WIDTH_INCHES, 0.5 + 0.3 * most_sites), layout="constrained")
    for axes, (sex, sites) in zip(figure.subplots(1, len(panels), sharex=True, squeeze=False)[0], panels, strict=True):
        bars = axes.barh([words[site] for site, _ in sites], [count for _, count in sites], 0.7, color=_COLOURS[sex])
        axes.bar_label(bars, [words.number(count) for _, count in sites], padding=3)
        axes.set(title=words[sex], xticks=[], xmargin=0.15, ylim=(most_sites - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(length=0)
    return figure


def _cases_by_age(counts: Counts, words: Wording) -> Figure | None:
    cases = {sex: [counts.get(MALIGNANT_BUT_SKIN, sex, age) for age in AGE_GROUPS] for sex in counts.sexes}
    return _bars_by_sex(cases, AGE_GROUPS, words["age"], words)


def _cases_by_year(counts: Counts, words: Wording) -> Figure | None:
    years = counts.years
    cases = {sex: [counts.get(MALIGNANT_BUT_SKIN, sex, years=(year,)) for year in years] for sex in counts.sexes}
    return _bars_by_sex(cases, [words.year(year, counts.partial_years) for year in years], words["year"], words)


def _bars_by_sex(
    cases: Mapping[str, Sequence[int | None]], labels: Sequence[str], axis_title: str, words: Wording
) -> Figure | None:
    if not any(map(any, cases.values())):
        return None
    figure = Figure((_WIDTH_INCHES, 3.3), layout="constrained")
    axes: Axes = figure.subplots()
    width = 0.8 / len(cases)
    for number, (sex, series) in enumerate(cases.items()):
        places = [index - 0.4 + width * (number + 0.5) for index in range(len(labels))]
        bars = axes.bar(places, [count or 0 for count in series], width, color=_COLOURS[sex], label=words[sex])
        # A count is written over its bar only where there is room, but a hidden one always has its sign.
        has_room = len(labels) * len(cases) <= _MOST_LABELLED_BARS
        texts = [words.number(count) if has_room or count is None else "" for count in series]
        axes.bar_label(bars, texts, padding=2, fontsize=8.5)
    # A few years keep bars of the usual width, in the middle of the plot.
    margin = 0.6 + max(6 - len(labels), 0) / 2
    axes.set(title=words[MALIGNANT_BUT_SKIN], xlabel=axis_title, ylabel=words["cases"], ymargin=0.1)
    axes.set_xlim(-margin, len(labels) - 1 + margin)
    axes.set_xticks(range(len(labels)), labels, rotation=90 if len(labels) > len(AGE_GROUPS) else 0, fontsize=8.5)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda count, _: words.number(int(count)))
    axes.grid(axis="y")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(cases), borderaxespad=0)
    return figure
