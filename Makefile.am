AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(COMMON_CFLAGS) $(HOST_CFLAGS) $(SERVER_CFLAGS) $(TEST_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed
ARFLAGS = cr

# Imports point one way: common < hw < agent, coordinator < ctl.
noinst_LIBRARIES = libcommon.a libhw.a libagent.a libcoordinator.a
bin_PROGRAMS = refitctl refit-agent refit-coordinator

libcommon_a_SOURCES = \
	common/base.h common/budget.c common/budget.h common/cache.c common/cache.h common/channel.c common/channel.h \
	common/config/config.c common/config/config.h common/config/config_digest.c common/config/config_storage.c \
	common/config/config_system.c common/config/ignition.c common/config/ignition.h common/config/ignition_v2.c \
	common/config/payload.c common/config/payload.h common/config/render.c common/config/render.h \
	common/config/source.c common/config/source.h common/config/unit_file.c common/config/unit_file.h \
	common/digest.c common/digest.h common/download.c common/download.h common/error.c common/error.h common/hook.c \
	common/hook.h common/http.c common/http.h common/io.c common/io.h common/json.c common/json.h \
	common/kube/client.c common/kube/client.h common/kube/credentials.c common/kube/credentials.h \
	common/kube/events.c common/kube/events.h common/kube/lease.c common/kube/lease.h common/kube/plugin.c \
	common/kube/plugin.h common/kube/resource.c common/kube/resource.h common/kube/watch.c common/kube/watch.h \
	common/log.c common/log.h common/loop.c common/loop.h common/manifest.c common/manifest.h common/metrics.c \
	common/metrics.h common/node.c common/node.h common/policy.c common/policy.h common/program.c common/program.h \
	common/progress.c common/progress.h common/root.c common/root.h common/runner.c common/runner.h common/schema.c \
	common/schema.h common/selector.c common/selector.h common/task.c common/task.h common/text.c common/text.h \
	common/window.c common/window.h common/yaml.c common/yaml.h

libhw_a_SOURCES = \
	hw/bluefield/bfb.c hw/bluefield/bfb.h hw/bluefield/bfcfg.c hw/bluefield/firmware.c hw/bluefield/firmware.h \
	hw/bluefield/flavor.c hw/bluefield/flavor.h hw/bluefield/install.c hw/bluefield/install.h \
	hw/bluefield/install_log.c hw/bluefield/install_log.h hw/bluefield/mft.c hw/bluefield/mft.h \
	hw/bluefield/nvconfig.c hw/bluefield/nvconfig.h hw/bluefield/redfish.c hw/bluefield/redfish.h \
	hw/bluefield/reset.c hw/bluefield/reset.h hw/bluefield/rshim.c hw/bluefield/rshim.h hw/bluefield/rshim_misc.c \
	hw/bluefield/rshim_misc.h hw/bluefield/target.c hw/bluefield/target.h hw/dpu.c hw/dpu.h hw/hotplug.c \
	hw/hotplug.h hw/inventory.c hw/inventory.h hw/pci.c hw/pci.h hw/vpd.c hw/vpd.h

libagent_a_SOURCES = \
	agent/agent.c agent/agent.h agent/drift.c agent/drift.h agent/fetch.c agent/fetch.h agent/identity.c \
	agent/identity.h agent/link.c agent/link.h agent/metrics.c agent/metrics.h agent/next_action.c agent/settings.c \
	agent/settings.h agent/situation.h agent/status.c agent/survey.c agent/survey.h agent/update/accounts.c \
	agent/update/accounts.h agent/update/actions.c agent/update/actions.h agent/update/barrier.c \
	agent/update/barrier.h agent/update/boot/bls.c agent/update/boot/grub.c agent/update/boot/loader.c \
	agent/update/boot/loader.h agent/update/cards.c agent/update/cards.h agent/update/cards_install.c \
	agent/update/disruption.c agent/update/disruption.h agent/update/entry.c agent/update/entry.h \
	agent/update/health.c agent/update/health.h agent/update/hooks.c agent/update/hooks.h agent/update/host.c \
	agent/update/host.h agent/update/journal.c agent/update/journal.h agent/update/os/apt.c agent/update/os/dnf.c \
	agent/update/os/ostree.c agent/update/os/ostree.h agent/update/os/packages.c agent/update/os/packages.h \
	agent/update/plan.c agent/update/plan.h agent/update/stage.c agent/update/stage.h agent/update/stage_switch.c \
	agent/update/step.h agent/update/step_cards.c agent/update/step_files.c agent/update/step_kernel_arguments.c \
	agent/update/step_os_image.c agent/update/step_packages.c agent/update/step_tree.c agent/update/step_units.c \
	agent/update/step_users.c agent/update/store.c agent/update/store.h agent/update/systemd.c \
	agent/update/systemd.h agent/update/takeover.c agent/update/takeover.h agent/update/tree.c agent/update/tree.h \
	agent/update/tree_diff.c agent/update/units.c agent/update/units.h agent/update/update.c agent/update/update.h \
	agent/update/update_phases.c agent/update/update_tidy.c agent/volume.c agent/volume.h agent/worker.c \
	agent/worker.h agent/worker_jobs.c

libcoordinator_a_SOURCES = \
	coordinator/admit.c coordinator/admit.h coordinator/assign.c coordinator/bmc_installs.c \
	coordinator/bmc_installs.h coordinator/bmc_job.c coordinator/bmc_job.h coordinator/census.c coordinator/census.h \
	coordinator/cohort.c coordinator/cohort.h coordinator/coordinator.c coordinator/coordinator.h \
	coordinator/custom_action.c coordinator/custom_action.h coordinator/drain.c coordinator/drain.h \
	coordinator/effect.c coordinator/effect.h coordinator/fleet.c coordinator/fleet.h coordinator/gate.c \
	coordinator/gate.h coordinator/hook_jobs.c coordinator/hook_jobs.h coordinator/images.c coordinator/images.h \
	coordinator/in_use.c coordinator/in_use.h coordinator/lifecycle.c coordinator/lifecycle.h coordinator/machines.c \
	coordinator/machines.h coordinator/maintenance.c coordinator/maintenance.h coordinator/member.c \
	coordinator/member.h coordinator/metrics.c coordinator/metrics.h coordinator/node_hooks.c \
	coordinator/node_hooks.h coordinator/node_metadata.c coordinator/node_metadata.h coordinator/object.c \
	coordinator/object.h coordinator/owner.c coordinator/owner.h coordinator/pod.c coordinator/pod.h \
	coordinator/pool_hooks.c coordinator/pool_hooks.h coordinator/publish.c coordinator/render.c \
	coordinator/render.h coordinator/report.c coordinator/report.h coordinator/requestors.c coordinator/requestors.h \
	coordinator/rollout.c coordinator/rollout.h coordinator/seal.c coordinator/seal.h coordinator/server.c \
	coordinator/server.h coordinator/status.h coordinator/status_cards.c coordinator/status_owners.c \
	coordinator/status_policies.c coordinator/surge.c coordinator/surge.h coordinator/workloads.c \
	coordinator/workloads.h coordinator/writer.c coordinator/writer.h

LDADD = libagent.a libcoordinator.a libhw.a libcommon.a $(SERVER_LIBS) $(HOST_LIBS) $(COMMON_LIBS) $(TEST_LIBS)

refit_agent_SOURCES = agent/main.c
refit_agent_LDADD = libagent.a libhw.a libcommon.a $(HOST_LIBS) $(COMMON_LIBS)

refit_coordinator_SOURCES = coordinator/main.c
refit_coordinator_LDADD = libcoordinator.a libhw.a libcommon.a $(SERVER_LIBS) $(COMMON_LIBS)

refitctl_SOURCES = \
	ctl/apply.c ctl/archive.c ctl/archive.h ctl/cluster.c ctl/cluster.h ctl/ctl.h ctl/doctor.c ctl/dpu_install.c \
	ctl/export.c ctl/forecast.c ctl/forecast.h ctl/history.c ctl/inventory.c ctl/local.h ctl/main.c ctl/output.c \
	ctl/output.h ctl/pause.c ctl/plan.c ctl/plan_cluster.c ctl/restore.c ctl/restore_node.c ctl/restore_node.h \
	ctl/retry.c ctl/rollback.c ctl/status.c ctl/validate.c ctl/why.c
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
	tests/unit/test_next_action tests/unit/test_policy tests/unit/test_simulation tests/unit/test_yaml
TESTS = $(check_PROGRAMS)
AM_DEFAULT_SOURCE_EXT = .c
tests_unit_test_simulation_SOURCES = \
	tests/unit/simulation/coordinator.c tests/unit/simulation/host.c tests/unit/simulation/operator.c \
	tests/unit/simulation/store.c tests/unit/simulation/store.h tests/unit/simulation/world.c \
	tests/unit/simulation/world.h tests/unit/test_simulation.c
tests_unit_test_simulation_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=writer_patch,--wrap=lease_is_held,--wrap=events_send \
	-Wl,--wrap=log_write,--wrap=drain_new,--wrap=drain_free,--wrap=drain_follows,--wrap=drain_is_finished \
	-Wl,--wrap=drain_blocker

fuzz_sources = \
	ctl/archive.c ctl/restore_node.c tests/fuzz/cards.c tests/fuzz/cluster.c tests/fuzz/formats.c tests/fuzz/fuzz.h \
	tests/fuzz/host.c tests/fuzz/world.c
fuzz_ldflags = $(AM_LDFLAGS) -Wl,--wrap=http_call_start,--wrap=http_call_status,--wrap=http_call_free,--wrap=log_write \
	-Wl,--wrap=loop_run_once,--wrap=backoff_delay,--wrap=g_usleep,--wrap=runner_can_run,--wrap=runner_run \
	-Wl,--wrap=lease_is_held
tests_unit_test_corpus_SOURCES = $(fuzz_sources) tests/unit/test_corpus.c
tests_unit_test_corpus_LDFLAGS = $(fuzz_ldflags)
EXTRA_PROGRAMS = tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = $(fuzz_sources) tests/fuzz/libfuzzer.c
tests_fuzz_fuzzer_LDFLAGS = $(fuzz_ldflags) -fsanitize=fuzzer

EXTRA_DIST = LICENSE README.md CHANGELOG.md .ci .clang-format .clang-tidy .containerignore .dockerignore setup.cfg debian deploy docs examples scripts \
	$(systemdsystemunit_DATA:=.in) systemd/make-catalog tests/unit/replace.h tests/unit/testing.h \
	tests/conftest.py tests/bench tests/chaos tests/e2e tests/fuzz/corpus tests/lab tests/stored

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
