"""The `PreTrainedModel` classes. There are two families, which share no base class.

The papers' models, in `modeling_cantemist.py` and `modeling_meddoprof.py`, stand alone and import nothing of codifica.
Every other model extends these classes, each of which adds one thing:

    CheckpointModel                     saves and loads a folder that holds its own code
      CodificaModel                     has a task, an identity and a pipeline, and so `annotate` and `link`
        NgramLinker, Seq2SeqLinker, SemanticLinker
        Annotator                       also finds mentions
          Dictionary, Ensemble
          BaseTagger                    finds them by tagging windows of words
            Tagger                      has any encoder under any heads, as the bundled models do
            hub.host.Host               has no layers, and wraps a paper's model so that it can join this family
"""
