"""Mail: mbox files, single messages, and folders that hold one class each."""

TEXT_COLUMNS = ("sender", "subject", "body")
"""The inputs that a message gives."""
