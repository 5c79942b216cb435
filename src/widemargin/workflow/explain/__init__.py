"""Why a model decides as it does, in the user's own columns and words."""
