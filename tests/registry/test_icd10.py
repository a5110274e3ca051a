import re
from itertools import product

import pytest

from codifica.registry.icd10 import icd10_code

CONVERSIONS = """
C50.4 8500/3 C50.4; C61.9 8140/3 C61; C20.9 8140/3 C20; C18.7 8140/6 C18.7; C80.9 8140/3 C80; C77.0 8070/3 C80
C44.5 8743/3 C43.5; C80.9 8720/3 C43.9; C69.3 8720/3 C69.3; C44.3 8090/3 C44.3; C42.2 9120/3 C26.1; C42.1 8000/3 C96.7
C38.4 9052/3 C45.0; C48.2 9050/3 C45.1; C63.7 9050/3 C45.7; C44.7 9140/3 C46.0; C16.9 9140/3 C46.7
C22.0 8170/3 C22.0; C22.0 8160/3 C22.1; C22.1 8140/3 C22.1; C22.0 8970/3 C22.2; C22.0 8000/3 C22.9
C77.0 9663/3 C81.1; C16.2 9680/3 C83.3; C77.4 9691/3 C82.1; C44.5 9700/3 C84.0; C77.9 9590/3 C85.9
C16.2 9699/3 C88.4; C77.0 9699/3 C83.0; C42.1 9823/3 C91.1; C77.3 9823/3 C83.0; C42.1 9811/3 C91.0
C42.1 9732/3 C90.0; C41.2 9731/3 C90.3; C42.1 9861/3 C92.0; C42.1 9875/3 C92.1; C42.1 9945/3 C93.1
C42.1 9950/3 D45; C42.1 9989/3 D46.9; C42.1 9962/3 D47.3; C42.1 9961/3 D47.4; C42.1 9765/1 D47.2
C50.9 8500/2 D05.1; C50.2 8520/2 D05.0; C53.9 8077/2 D06.9; C67.2 8130/2 D09.0; C65.9 8130/2 D09.1
C44.3 8742/2 D03.3; C51.0 8720/2 D03.8; C44.4 8081/2 D04.4; C18.7 8140/2 D01.0; C32.0 8070/2 D02.0; C51.9 8077/2 D07.1
C70.0 9530/0 D32.0; C72.4 9560/0 D33.3; C75.1 8272/0 D35.2; C70.1 9539/1 D42.1; C71.6 9161/1 D43.1; C75.2 9350/1 D44.4
C70.0 9530/3 C70.0; C71.2 9440/3 C71.2; C56.9 8442/1 D39.1; C49.2 8850/0 D17
"""


@pytest.mark.parametrize("conversion", re.split(r"; |\n", CONVERSIONS.strip()))
def test_a_tumour_gets_its_icd10_code(conversion):
    topography, morphology, expected = conversion.split()
    assert icd10_code(topography, morphology) == expected


def test_every_site_and_behaviour_has_a_code():
    for organ, histology, behaviour in product(range(81), (8000, 8720, 9050, 9140, 9680), "01236"):
        assert re.fullmatch(r"[CD]\d\d(\.\d)?", icd10_code(f"C{organ:02}.9", f"{histology}/{behaviour}"))
