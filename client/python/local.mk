EXTRA_DIST += client/python/pyproject.toml client/python/gpud tests/python tests/requirements.txt
