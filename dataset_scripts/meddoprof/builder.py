"""The MEDDOPROF builder. `datasets` refuses a folder with a script of the folder's own name, hence this one's.

python builder.py CORPUS.zip does the same as `codifica prepare meddoprof --source CORPUS.zip`.
"""

import sys
from pathlib import Path

from codifica.corpora.builders import Meddoprof
from codifica.corpora.prepare import prepare

if __name__ == "__main__":
    print(prepare(Meddoprof.corpus, [Path(source) for source in sys.argv[1:]], Path(__file__).parent))
