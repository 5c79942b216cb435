"""The LIBSVM (svmlight) format: ``label index:value index:value # comment``."""
