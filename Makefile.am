AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(srcdir) -I$(srcdir)/client/lib \
	-DSOURCE_DIR='"$(srcdir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	$(PROTOCOL_CFLAGS) $(DAEMON_CFLAGS) $(IMAGE_CFLAGS) $(VULKAN_CFLAGS) \
	$(COMPILER_CFLAGS) $(SECCOMP_CFLAGS) $(SHADER_CFLAGS) $(CUDA_CFLAGS) $(EXTENSION_CFLAGS)
# One set of objects serves the programs and libgpud, which exports only what gpud.h declares.
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla $(WERROR)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES =
EXTRA_DIST =
CLEANFILES =
install_hooks =
uninstall_hooks =

include base/local.mk
include protocol/local.mk
include daemon/ipc/local.mk
include daemon/confine/local.mk
include daemon/compiler/local.mk
include daemon/runner/local.mk
include daemon/local.mk
include client/lib/local.mk
include client/local.mk
include man/local.mk
include client/python/local.mk
include systemd/local.mk
include tests/local.mk
include tests/library/local.mk
include tests/fuzz/local.mk

# PKGLIBEXECDIR follows the prefix, which may have changed since the last build.
daemon/children/supervisor.$(OBJEXT): Makefile

dist_doc_DATA = README.md CHANGELOG.md
EXTRA_DIST += .clang-format .clang-tidy bootstrap debian docs examples ruff.toml scripts

install_hooks += install-manual
install-manual:
	cd '$(srcdir)' && for file in docs/* examples/README.md examples/*/*; do \
		$(INSTALL_DATA) -D "$$file" '$(DESTDIR)$(docdir)'/"$$file" || exit; \
	done

uninstall_hooks += uninstall-manual
uninstall-manual:
	rm -rf '$(DESTDIR)$(docdir)/docs' '$(DESTDIR)$(docdir)/examples'

.PHONY: $(install_hooks) $(uninstall_hooks)
install-data-hook: $(install_hooks)
uninstall-local: $(uninstall_hooks)

.PHONY: bundle
bundle: $(bin_PROGRAMS) $(pkglibexec_PROGRAMS) $(check_PROGRAMS) | $(python_package)
	$(AM_V_GEN)'$(srcdir)/scripts/bundle' bundle '$(srcdir)' $^

clean-local:
	rm -rf bundle dist pip python wheel

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +

.PHONY: check-programs print-cppflags
check-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)

print-cppflags:
	@printf '%s\n' $(DEFAULT_INCLUDES) $(AM_CPPFLAGS)
