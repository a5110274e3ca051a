"""What a cancer registry records: the tumours of a report, and the primaries of a patient.

A *finding* is any place where a text names a tumour, even to deny it. A *diagnosis* is a finding that the text
diagnoses, with its topography and other fields. A *cue* is a class of words in `cues.toml`, and a *sentence* is passed
as its number in the text. Lettered rules are those of ICD-O-3, and numbered ones IARC's for multiple primaries (2004).
"""
