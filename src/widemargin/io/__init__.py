"""Reading data files and data frames, and writing output files.

A source is read in three steps, which `reader` composes:

1. `formats` recognises each file and opens it as a table of raw cells (`table`), or of sparse
   rows (`sparse`). Only this step knows about file formats.
2. `infer` decides the `Schema` from the training rows: the target, and the type of each column.
   For new data, `matching` finds the schema's columns instead.
3. `cast` converts raw rows to a `Batch` by the schema, for training and prediction alike.
"""
