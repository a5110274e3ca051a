# The module, not the class: `evaluate` takes the first metric class that it finds here.
from codifica.scoring import document_metrics


class NormF1(document_metrics.MentionF1):
    """Micro-averaged precision, recall and F1 of mentions whose offsets and code are exactly right."""

    field = "code"
