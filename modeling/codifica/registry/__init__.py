"""What a cancer registry records: the tumours of a report, and the primaries of a patient."""
