"""The report's words and numbers, in Spanish or English."""

from collections.abc import Collection, Sequence

from codifica.core.errors import CodificaError
from codifica.core.resources import read_resource

#: The signs for a suppressed figure, and for one that cannot be computed.
HIDDEN, UNDEFINED = "×", "–"
_LANGUAGES = ("es", "en")
_SPANISH_MARKS = str.maketrans(",.", ".,")


class Wording(dict[str, str]):
    """The phrases of one language, and the names of the ICD-10 groups, by their keys."""

    def __init__(self, language: str) -> None:
        if language not in _LANGUAGES:
            raise CodificaError(f"no language {language!r}; choose es or en")
        super().__init__(read_resource(f"incidence/locales/{language}.toml"))
        self.language = language
        for groups in read_resource("incidence/groups.toml").values():
            self.update({group: names[_LANGUAGES.index(language)] for group, names in groups.items()})

    def number(self, figure: float | str | None) -> str:
        """Return a count whole and any other number with one decimal. None is a hidden count."""
        if figure is None or isinstance(figure, str):
            return figure or HIDDEN
        text = f"{figure:,}" if isinstance(figure, int) else f"{figure:,.1f}"
        return text.translate(_SPANISH_MARKS) if self.language == "es" else text

    @staticmethod
    def year(year: int, partial_years: Collection[int]) -> str:
        return f"{year}*" if year in partial_years else str(year)

    @staticmethod
    def period(years: Sequence[int]) -> str:
        """Return sorted years as a range, or as a list if they have a gap."""
        is_range = len(years) > 1 and years[-1] - years[0] == len(years) - 1
        return f"{years[0]}–{years[-1]}" if is_range else ", ".join(map(str, years))
