"""Training every kind of model from a recipe, through the `Trainer`.

`run.train` takes these steps in order: read the `recipe`; gather the `data`; open the `run_folder`, where a stopped run
resumes; train a model (`taggers`, `linkers` or `adaptation`, each through `fitting`); measure its `scores` and
calibrate it; write its `card` and save it.
"""
