from codifica.registry.codes import is_reportable


def summary(document):
    """Return the reportable tumours as report_cases.txt writes them."""
    rows = (
        (
            its.morphology,
            its.topography,
            its.grade and f"G{its.grade}",
            its.laterality,
            its.tnm,
            its.metastatic and "met",
        )
        for its in document.tumours
        if is_reportable(its.morphology, its.topography)
    )
    return sorted(" ".join(filter(None, row)) for row in rows) or ["-"]
