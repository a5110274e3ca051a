"""Loading, saving, pushing and accelerating models, as transformers and the Hugging Face Hub expect.

A paper's model, such as `MultiHeadModel`, has three forms over the same tensors. It is built and loaded as a general
`Tagger`; `as_paper_host` turns that into the paper's class inside a `Host`, which the package works with; and users get
the bare model. `hosted` and `unhosted` go between the last two. All three functions leave any other model as it is.
"""
