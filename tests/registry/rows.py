from codifica.registry.codes import is_reportable


def summary(document):
    """Return the reportable tumours as report_cases.txt writes them."""
    rows = (
        (
            tumour.morphology,
            tumour.topography,
            tumour.grade and f"G{tumour.grade}",
            tumour.laterality,
            tumour.tnm,
            tumour.metastatic and "met",
        )
        for tumour in document.tumours
        if is_reportable(tumour.morphology, tumour.topography)
    )
    return sorted(" ".join(filter(None, row)) for row in rows) or ["-"]
