EXTRA_DIST += pyproject.toml client/python/pyproject.toml client/python/gpud \
	tests/python tests/requirements.txt

if HAVE_PYTHON
include client/python/extension/local.mk

# python/gpud can be imported. Beside the extension it has links, so that edits need no build.
.PHONY: python-package
all-local: python-package
python-package: $(extension)
	@cp -Rsf --no-preserve=mode '$(abs_srcdir)/client/python/gpud' python
	@find python/gpud -xtype l -delete -o -type d -empty -delete

bundle: | python-package
endif
