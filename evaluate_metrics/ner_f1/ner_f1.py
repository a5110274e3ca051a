# The module, not the class: `evaluate` takes the first metric class that it finds here.
from codifica.scoring import mention_metric


class NerF1(mention_metric.MentionF1):
    """Micro-averaged precision, recall and F1 of mentions whose offsets and label are exactly right."""

    field = "label"
