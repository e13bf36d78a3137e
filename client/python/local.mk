EXTRA_DIST += pyproject.toml client/python/pyproject.toml client/python/backend \
	client/python/gpud tests/python tests/requirements.txt

.PHONY: python-package wheel-files wheel
all-local: $(python_package)

if HAVE_PYTHON
include client/python/extension/local.mk

# python/gpud can be imported. Beside the extension it has links, so that edits need no build.
python_package = python-package
python-package: $(extension)
	@cp -Rsf --no-preserve=mode '$(abs_srcdir)/client/python/gpud' python
	@find python/gpud -xtype l -delete -o -type d -empty -delete

noinst_PROGRAMS += wheel-command
wheel_command_SOURCES = client/python/command.c
wheel_command_LDADD = base/libbase.a

# What the wheel holds of gpud's own. The build backend adds the libraries, and packs it.
wheel-files: $(bin_PROGRAMS) $(pkglibexec_PROGRAMS) wheel-command$(EXEEXT) python-package
	$(AM_V_GEN)rm -rf wheel && $(MKDIR_P) wheel/gpud/bin && \
	tar -C python -c --dereference --exclude=__pycache__ --exclude='.*' --mode=u+w gpud | \
		tar -C wheel -x && \
	install --strip $(extension) wheel/gpud && \
	install --strip $(bin_PROGRAMS) $(pkglibexec_PROGRAMS) wheel/gpud/bin && \
	for name in $(bin_PROGRAMS); do \
		install -D --strip wheel-command wheel/gpud-$(VERSION).data/scripts/$$name || exit; \
	done

wheel: wheel-files
	$(AM_V_GEN)rm -f dist/gpud-*.whl && \
	{ test -x pip/bin/pip || $(PYTHON) -m venv pip; } && \
	pip/bin/pip wheel --quiet --no-deps --wheel-dir=dist \
		--config-settings=files='$(abs_builddir)/wheel' '$(abs_srcdir)/client/python'
else
python-package wheel-files wheel:
	$(error this build was configured with --disable-python)
endif
