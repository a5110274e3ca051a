"""The Spanish cues of negation, doubt and kinship, as data.

Phrases have no capitals or accents, and commas separate them. `a/b` is a choice of words, and `posible(s)` or
`sugestiv(o|a)` a choice of endings, which may be empty. A full stop stands for any end of a clause.
Of the phrases that start at a word, the longest wins.
"""

CUES = {
    # Denies the words after it.
    "negates": """
        no, sin, ni, nunca, tampoco, jamas, ningun(a|o), niega(n), nego, negaba, negando, negacion de,
        ausencia de/del, ausente(s) de, falta de, libre(s) de, exent(o|a|os|as) de, carece(n) de,
        negativ(o|a|os|as|idad) para, descart(a|an|o|aron|aba|aban|amos|ando|andose|ada|ado|adas|ados),
        permit(e|en|io|ieron|iendo) descartar, excluy(e|en|o|eron|endo), desaparicion de/del,
        incapaz de, incapacidad/imposibilidad de/para, imposible, impide(n), contraindica(n),
        suspend(e|en|io|ieron|emos|er|ido|ida|idos|idas), suspension de/del, retir(a|an|amos|aron), retirada de/del
    """,
    # Denies the words before it.
    "negates_before": """
        negativ(o|a|os|as), ausente(s), descartad(o|a|os|as) ., se descart(a|an|o|aron) ., : no .
    """,
    # Doubts the words after it, even after a denial.
    "doubts": """
        no/sin descart(a|an|o|amos|ar|ando|andose|able|ables|arse),
        no se/es descart(a|an|o|aron|aba|able), no/sin se/es/siendo posible descartar,
        no se pued(e|en)/pudo/podia/podria descartar/excluir/asegurar/confirmar,
        no/sin pued(e|en|o)/podemos/pudiendo/pudiendose/poder/poderse/permite/permiten descartar(se)/excluir(se),
        no se ha podido descartar/excluir, no se excluye(n), descartar(se), despistaje de,
        no/sin clar(o|a|os|as), no parece(n), ¿, diagnostico(s) diferencial(es)
    """,
    # Doubts the words after it, but only colours a denial: "sin imágenes sugestivas de metástasis".
    "suggests": """
        posible(s|mente), probable(s|mente), presumible(s|mente), presunt(o|a|os|as), supuest(o|a|os|as),
        dudos(o|a|os|as|amente), duda(s) de/sobre/entre, aparente(s|mente), quiza(s), tal vez, al parecer,
        sospech(a|an|o|amos|ando|andose|aba|ar), sospecha(s) de, sospechos(o|a|os|as), sospechos(o|a|os|as) de/para,
        sugestiv(o|a|os|as) de, sugerente(s) de, sugier(e|en), sugeria(n), sugirio, sugiriendo,
        compatible(s) con, indicios de, parece(n), parecia(n), impresiona(n|ba), impresiona(n|ba) de,
        orient(a|an|aba|ando) a/hacia, podria(n), pudiera(n), valorar,
        pued(e|en) ser/corresponder/tratarse/estar/deberse/haber/existir, orienta(n), orientacion diagnostica,
        potencial(es), se plantea(n), duda si
    """,
    # Doubts the words before it.
    "doubts_before": """
        ?, a/por descartar/confirmar ., posible(s)/probable(s)/dudos(o|a)/aparente(s) ., no descartable(s) .,
        no se descarta(n) ., no se puede(n) descartar ., no descartad(o|a|os|as) ., vs, versus
    """,
    # What follows is a relative's.
    "relative": """
        madre, padre(s), herman(o|a|os|as), hij(o|a|os|as), abuel(o|a|os|as), bisabuel(o|a), ti(o|a|os|as),
        prim(o|a|os|as), sobrin(o|a|os|as), niet(o|a|os|as), marido, esposo/esposa, su mujer, progenitor(a|es),
        antecedente(s)/historia familiar(es), antecedente(s) oncologico(s) familiar(es), familiar(es) de primer,
        familiar(es) con, rama materna/paterna
    """,
    # Ends a relative's clause.
    "patient": """
        paciente, personal(es), acude, acudio, consulta, consulto, ingresa, ingreso, remitid(o|a), presenta,
        enfermedad actual, exploracion
    """,
    # Ends a denial or a doubt.
    "ends": """
        pero, aunque, sino, salvo, porque, pues, mientras, cuando, donde, tras, desde, durante, ante, pese, dad(o|a),
        ya que, dado que, puesto que, debido, por lo que, a pesar, a excepcion, sin embargo, no obstante, si, con,
        siendo, presentando, y se, y con, y en, y el/la/los/las/un/una, y es/fue/ha/presenta/tiene, por, que,
        y su/sus/le/a, en el momento, en este/estos, en la actualidad, en las ultimas, en su, en relacion, refiere
    """,
    # Looks like a cue, and is none.
    "nothing": """
        no solo/solamente, no microcitic(o|a), no hodgkin(iano), no escamos(o|a), no celula(s), no de celula(s),
        no seminomatos(o|a), no seminoma, no especificad(o|a), no especial, no invasiv(o|a), no infiltrante,
        no melanoma, no mucinos(o|a), no queratinizante, no funcionante, no resecable, no operable,
        sin otra especificacion, sin duda(s), triple negativ(o|a), gram negativ(o|a|os|as), es/fue/sea/era posible,
        celula(s) madre, madre/padre de, con/por/a su(s) madre/padre(s)/hij(o|a|os|as)/herman(o|a)/marido/esposa/mujer,
        tiene dos/tres/cuatro hij(os|as), sin hijos, con respecto, que sugier(a|an)/indique(n)/haga(n)
    """,
}

#: A comma goes on with a scope only in a list that one of these closes.
CONJUNCTIONS = frozenset({"ni", "o", "u"})
#: "Sin cambios en las metástasis" takes the metastases for granted.
PRESUPPOSING = frozenset({"del", "al", "su", "sus"})
PREPOSITIONS = frozenset({"de", "en", "a", "para", "sobre"})
DEFINITE_ARTICLES = frozenset({"el", "la", "los", "las"})
#: May stand between a mention and a cue that follows it.
LINKING_WORDS = frozenset({":", "es", "son", "fue", "fueron", "queda", "quedo", "ha", "han", "sido", "que"})
#: A line that ends in one of these, or in a cue, was wrapped in mid-phrase.
UNFINISHED = PREPOSITIONS | DEFINITE_ARTICLES | CONJUNCTIONS | {"y", "con", "del", "se", "no", "sin", "un", "una", ":"}
