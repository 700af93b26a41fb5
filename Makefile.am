AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(COMMON_CFLAGS) $(HOST_CFLAGS) $(SERVER_CFLAGS) $(TEST_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed
ARFLAGS = cr

# Imports point one way: common < hw < agent, coordinator < ctl.
noinst_LIBRARIES = libcommon.a libhw.a libagent.a libcoordinator.a
bin_PROGRAMS = refitctl refit-agent refit-coordinator

include common/sources.am
include hw/sources.am
include agent/sources.am
include coordinator/sources.am

LDADD = libagent.a libcoordinator.a libhw.a libcommon.a $(SERVER_LIBS) $(HOST_LIBS) $(COMMON_LIBS) $(TEST_LIBS)

refit_agent_SOURCES = agent/main.c
refit_agent_LDADD = libagent.a libhw.a libcommon.a $(HOST_LIBS) $(COMMON_LIBS)

refit_coordinator_SOURCES = coordinator/main.c
refit_coordinator_LDADD = libcoordinator.a libhw.a libcommon.a $(SERVER_LIBS) $(HOST_LIBS) $(COMMON_LIBS)

include ctl/sources.am
refitctl_LDADD = libagent.a libcoordinator.a libhw.a libcommon.a $(HOST_LIBS) $(COMMON_LIBS)

install-exec-hook:
	cd $(DESTDIR)$(bindir) && rm -f kubectl-refit && $(LN_S) refitctl kubectl-refit

uninstall-hook:
	rm -f $(DESTDIR)$(bindir)/kubectl-refit

systemdsystemunit_DATA = systemd/refit-agent.service systemd/refit-recover.service systemd/refit-resume.service
catalogdir = $(prefix)/lib/systemd/catalog
catalog_DATA = systemd/refit.catalog
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = ctl/completion/refitctl
dist_doc_DATA = systemd/agent.conf
dist_man_MANS = man/refitctl.1 man/refit-agent.8 man/refit-coordinator.8
CLEANFILES = $(systemdsystemunit_DATA) $(catalog_DATA)

systemd/refit.catalog: docs/reasons.md systemd/make-catalog
	$(AM_V_GEN)$(MKDIR_P) systemd && $(srcdir)/systemd/make-catalog $(srcdir)/docs/reasons.md >$@.new && mv $@.new $@

SUFFIXES = .service .service.in
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) systemd && $(SED) 's|@bindir[@]|$(bindir)|' $< >$@

check_PROGRAMS = \
	tests/unit/test_admit tests/unit/test_config tests/unit/test_corpus tests/unit/test_hardware \
	tests/unit/test_next_action tests/unit/test_policy tests/unit/test_simulation tests/unit/test_yaml \
	tests/unit/test_fleet tests/unit/test_requests tests/unit/test_record tests/unit/test_crds tests/unit/test_version
TESTS = $(check_PROGRAMS)
AM_DEFAULT_SOURCE_EXT = .c
tests_unit_test_simulation_SOURCES = \
	tests/unit/simulation/coordinator.c tests/unit/simulation/host.c tests/unit/simulation/operator.c \
	tests/unit/simulation/requestor.c \
	tests/unit/simulation/scenario.c tests/unit/simulation/store.c tests/unit/simulation/store.h \
	tests/unit/simulation/world.c tests/unit/simulation/world.h tests/unit/test_simulation.c
tests_unit_test_simulation_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=writer_patch,--wrap=lease_is_held,--wrap=events_send \
	-Wl,--wrap=log_write,--wrap=drain_new,--wrap=drain_free,--wrap=drain_follows,--wrap=drain_await \
	-Wl,--wrap=drain_spares_pods,--wrap=drain_use_rules,--wrap=drain_list_pods,--wrap=writer_set_status \
	-Wl,--wrap=writer_keep_finalizer,--wrap=writer_is_saturated,--wrap=writer_count

include tests/fuzz/sources.am

EXTRA_DIST = LICENSE README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md .ci .clangd .editorconfig .github \
	.clang-format .clang-tidy .containerignore .dockerignore setup.cfg debian deploy docs examples scripts \
	$(systemdsystemunit_DATA:=.in) systemd/make-catalog tests/unit/replace.h tests/unit/testing.h \
	tests/unit/admission_bench.h \
	tests/conftest.py tests/bench tests/chaos tests/e2e tests/fuzz/corpus tests/lab tests/mutations tests/stored

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
