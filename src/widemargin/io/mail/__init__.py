"""Mail: mbox files, single messages, and folders that hold one class each."""
