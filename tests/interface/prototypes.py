"""Prints the MPI Forum's C declaration of every callback type and function."""

import pympistandard  # type: ignore[import-untyped]

pympistandard.use_api_version()
for symbol in [*pympistandard.CALLBACKS.values(), *pympistandard.PROCEDURES.values()]:
    if symbol.express.iso_c is None:
        continue
    forms = [symbol.express.iso_c]
    if symbol.has_embiggenment():
        forms.append(symbol.express.embiggen.iso_c)
    for form in forms:
        print(str(form).replace("\\ldots", "...") + ";")
