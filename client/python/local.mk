EXTRA_DIST += pyproject.toml client/python/pyproject.toml client/python/gpud \
	tests/python tests/requirements.txt
