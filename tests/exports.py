"""Word, OpenDocument and PDF files, built from their parts."""

import zipfile

import pypdf
from pypdf.generic import ArrayObject, ContentStream, DictionaryObject, FloatObject, NameObject, TextStringObject


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def word_part(content, root="document"):
    return f'<w:{root} xmlns:w="urn:w" xmlns:r="urn:r">{content}</w:{root}>'


def write_docx(path, body, parts=None):
    return write_zip(path, {"word/document.xml": word_part(f"<w:body>{body}</w:body>")} | (parts or {}))


def write_odt(path, body, styles=""):
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "text", "style"))
    content = f"<office:document-content {spaces}>{styles}<office:body><office:text>{body}</office:text></office:body>"
    return write_zip(path, {"content.xml": f"{content}</office:document-content>"})


def _names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): NameObject(f"/{value}") for key, value in entries.items()})


def write_pdf(path, *lines, values=(), password=None):
    """Each of `values` is a form's field to the right of that line."""
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(900, 200)
    font = _names(Type="Font", Subtype="Type1", BaseFont="Helvetica", Encoding="WinAnsiEncoding")
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject({NameObject("/F"): font})})
    content = ContentStream(None, writer)
    shown = (f"BT /F 12 Tf 20 {150 - 30 * number} Td ({line}) Tj ET" for number, line in enumerate(lines))
    content.set_data("\n".join(shown).encode("cp1252"))
    page.replace_contents(content)
    for number, value in enumerate(values):
        field = _names(Subtype="Widget", FT="Tx")
        field[NameObject("/V")] = TextStringObject(value)
        field[NameObject("/Rect")] = ArrayObject(map(FloatObject, [200, 146 - 30 * number, 400, 164 - 30 * number]))
        writer.add_annotation(0, field)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-256")
    writer.write(path)
    return path
