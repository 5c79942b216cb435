"""Open a LIBSVM file as sparse rows."""

from widemargin.io.file import FileFormat, InputFile
from widemargin.io.libsvm.detect import could_be_libsvm, looks_like_libsvm
from widemargin.io.sparse import SparseTable


def _matches(file: InputFile) -> bool:
    request = file.request
    if request.expects_sparse:
        return could_be_libsvm(file.text.head)
    if request.takes_texts:
        return False  # a model of text can take any line, even one that has 10:30 in it
    return request.options.separator is None and looks_like_libsvm(file.text.head)


def _open(file: InputFile) -> SparseTable:
    from widemargin.io.libsvm.parser import parse_blocks  # Numba is slow to import

    request = file.request
    min_index = request.schema.index_base if request.schema else 0
    blocks = file.line_blocks(request.block_bytes)
    chunks = parse_blocks(blocks, file.name, min_index, request.n_jobs, live=request.live)
    return SparseTable(file.name, chunks)


FORMAT = FileFormat(
    description="a LIBSVM file",
    options=("encoding",),
    matches=_matches,
    open=_open,
    is_sparse=True,
)
