"""The model file.

A file is read in four steps, and written by the last, the third and the first in that order:

1. `container` turns its bytes into a plain document of dicts, lists and arrays.
2. `migrations` brings a document of an older format up to the current one.
3. `file_schema` checks the document's fields and types, and gives it as structs.
4. `trained_model` or `estimators` converts the structs to runtime objects, which check their own
   shapes and indices.
"""
