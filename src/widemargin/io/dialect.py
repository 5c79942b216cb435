"""The test for a LIBSVM file, for `pipeline.budget`. See `sources.describe_storage`."""

from widemargin.io.libsvm.detect import looks_like_libsvm

__all__ = ["looks_like_libsvm"]
