# Each entry breaks one safety rule: in `file`, the one place that reads `find` becomes `put`. `test` must then fail.
# It is a unit test program, or an end-to-end test that CI runs. scripts/mutate tries them all.

# The gate
- rule: A paused pool holds its nodes
  file: coordinator/admission/gate.c
  find: pool->group.paused && fleet_node_works_on_config(node)
  put: 'false'
  test: tests/unit/test_simulation
- rule: A paused DPUSet holds its nodes
  file: coordinator/admission/gate.c
  find: card->set->group.paused && fleet_node_works_on_card(node, card)
  put: 'false'
  test: tests/e2e/test_gate.py::test_a_paused_pool_holds_files_that_drift_while_the_repair_of_a_card_waits
- rule: A node that another party holds is left alone
  file: coordinator/admission/gate.c
  find: '!hold || (hold->only_cordon && node->policy->updates_cordoned)'
  put: 'true'
  test: tests/e2e/test_neighbours.py::test_a_node_that_someone_has_cordoned_is_left_alone_and_they_are_named
- rule: No update begins outside a window
  file: coordinator/admission/gate.c
  find: opening <= usage->now || fleet_node_is_new(node)
  put: 'true'
  test: tests/unit/test_simulation
- rule: maxFailed stops a rollout
  file: coordinator/admission/gate.c
  find: '!example || others < node->policy->max_failed'
  put: 'true'
  test: tests/e2e/test_rollout.py::test_max_failed_lets_that_many_fail
- rule: No budget is exceeded
  file: coordinator/admission/gate_room.c
  find: others + adds <= limit
  put: others <= limit
  test: tests/unit/test_simulation
- rule: A node that is not Ready counts against the budget
  file: coordinator/admission/usage.c
  find: object->unschedulable || !node->ready;
  put: object->unschedulable;
  test: tests/e2e/test_rollout.py::test_a_node_that_is_not_ready_counts_against_the_budget
- rule: Nodes of the control plane go one at a time
  file: coordinator/admission/gate_room.c
  find: '!wait && node->control_plane'
  put: 'false'
  test: tests/unit/test_simulation
- rule: Only so many domains have nodes out
  file: coordinator/admission/gate_room.c
  find: policy->max_domains && other_domains >= (size_t)policy->max_domains
  put: 'false'
  test: tests/e2e/test_rollout.py::test_a_rack_at_a_time_with_a_cap_in_each
- rule: The others wait for the canary's soak
  file: coordinator/admission/usage.c
  find: '!usage->now || soaked_at <= usage->now'
  put: 'true'
  test: tests/unit/test_admit
- rule: A protected pod is waited for
  file: coordinator/admission/gate.c
  find: return wait || !node->policy->wait_for_pods ? wait
  put: return true ? wait
  test: tests/e2e/test_rollout.py::test_idle_hosts_go_first_and_a_job_is_waited_for
- rule: An agent gets no target that it cannot read
  file: coordinator/admission/gate.c
  find: if (node->lacks_protocol)
  put: if (false)
  test: tests/e2e/test_host_config_cluster.py::test_an_older_agent_waits_only_for_what_it_cannot_read
- rule: A maintenance waits for an update that has begun
  file: coordinator/admission/gate_request.c
  find: 'check_host_is_idle(usage, node, explain) ?:'
  put: ''
  test: tests/unit/test_simulation
- rule: A write to a Node fails if the Node has changed since it was read
  file: coordinator/admission/admit.c
  find: json_set(json_at(patch, "metadata"), "resourceVersion", json_text(node->object->version));
  put: ''
  test: tests/unit/test_simulation
- rule: The ledger is swapped only if nobody has changed it
  file: coordinator/admission/admit.c
  find: 'seen ? json_text(seen->version) : NULL'
  put: 'NULL'
  test: tests/unit/test_simulation
- rule: A slot is free only once its Node is Ready
  file: coordinator/admission/holder.c
  find: node->ready || fleet_node_stays_down(node)
  put: 'true'
  test: tests/unit/test_simulation
- rule: Refit lifts only its own cordon
  file: coordinator/model/effect.c
  find: if (cordoned) json_object_object_add(spec_of(patch), "unschedulable", NULL);
  put: json_object_object_add(spec_of(patch), "unschedulable", NULL);
  test: tests/e2e/test_rollout.py::test_an_administrators_cordon_counts_and_survives_the_rollout
- rule: A node cannot forge the coordinator's records
  file: coordinator/model/signature.c
  find: if (str_equal(given, expected))
  put: if (true)
  test: tests/e2e/test_node_metadata.py::test_a_node_cannot_have_its_taints_or_labels_changed_by_forging_a_record
- rule: An agent does not use a slot that has gone stale
  file: agent/next_action.c
  find: ABS(situation->wall_clock - slot.time) < SLOT_FRESH_FOR
  put: 'true'
  test: tests/unit/test_next_action
- rule: A drain is void once someone has uncordoned the node
  file: agent/next_action.c
  find: answer_is_for_drain(situation) && !situation->node->unschedulable
  put: 'false'
  test: tests/unit/test_next_action
- rule: A change that needs a drain waits for one
  file: agent/update/update.c
  find: bool granted = grant >= grant_needed(plan);
  put: bool granted = true;
  test: tests/e2e/test_rollout.py::test_hosts_go_one_at_a_time_and_the_same_manifests_again_do_nothing
- rule: A reboot waits for pods that came after the drain
  file: agent/update/update_phases.c
  find: api && transaction->drained && !transaction->error
  put: 'false'
  test: tests/e2e/test_drain.py::test_pods_that_come_during_a_flash_are_drained_before_the_reboot

# Ownership
- rule: Someone else's change is copied before it is overwritten
  file: agent/update/files/tree_diff.c
  find: wanted->displaces = wanted->differs && has_bytes && !comparison->our_bytes;
  put: ''
  test: tests/e2e/test_ownership.py::test_the_last_ten_displaced_versions_are_kept_for_root_and_the_history_names_them
- rule: Drift outlasts an unrelated update
  file: agent/update/files/tree_diff.c
  find: seed_has_grown(comparison) || !is_in_scope(comparison)
  put: seed_has_grown(comparison)
  test: tests/e2e/test_ownership.py::test_drift_outlasts_an_unrelated_target_and_goes_when_its_entry_changes
- rule: A seed is the application's once it is written
  file: agent/update/files/tree_diff.c
  find: seed_has_grown(comparison) || !is_in_scope(comparison)
  put: '!is_in_scope(comparison)'
  test: tests/e2e/test_ownership.py::test_a_seed_is_the_applications_once_it_is_written
- rule: The original of a file is kept
  file: agent/update/files/tree_diff.c
  find: '(earlier ? baseline.kind : wanted->live.kind) != ENTRY_ABSENT'
  put: 'false'
  test: tests/e2e/test_files.py::test_an_overwritten_file_comes_back_whole_when_it_leaves_the_config
- rule: A file that changes between the plan and the switch is not overwritten
  file: agent/update/files/stage_apply.c
  find: '!site_has(site, &change->old) || !summary_has_attributes(&change->old, &site->live)'
  put: 'false'
  test: tests/e2e/test_ownership.py::test_a_change_between_the_plan_and_the_switch_is_not_overwritten
- rule: What a program writes to a replaced file is kept
  file: agent/update/files/stage_apply.c
  find: return same || site_displace(
  put: return true || site_displace(
  test: tests/e2e/test_ownership.py::test_what_a_program_writes_to_the_replaced_file_is_kept
- rule: A rollback keeps what others wrote during the update
  file: agent/update/files/stage_undo.c
  find: displace_live(site, error) && site_move_in(site, name, error)
  put: site_move_in(site, name, error)
  test: tests/e2e/test_ownership.py::test_a_rollback_keeps_what_others_wrote_during_the_update
- rule: Account files are edited under their lock
  file: agent/update/files/stage_apply.c
  find: '!edits_accounts || account_lock_take(work.host->root, &lock, error)'
  put: 'true'
  test: tests/e2e/test_users.py::test_the_account_files_are_not_edited_without_their_lock
- rule: A file from a Secret is root's alone by default
  file: common/config/host_config.c
  find: SECRET_MODE "0600"
  put: SECRET_MODE "0644"
  test: tests/e2e/test_host_config_cluster.py::test_a_secret_rotates_and_shows_nowhere

# Read-back
- rule: Files are read back
  file: agent/update/files/stage_apply.c
  find: return is_in_effect(site, has_new_bytes) ||
  put: return true ||
  test: tests/e2e/test_read_back.py::test_a_file_that_another_program_takes_back_fails_the_update
- rule: Sysctls are read back
  file: agent/update/steps/sysctl.c
  find: if (!value || sysctl_shows(live, value)
  put: if (true
  test: tests/e2e/test_effect.py::test_a_sysctl_that_does_not_take_effect_fails_and_live_values_come_back
- rule: Kernel arguments are read back after the boot
  file: agent/update/steps/kernel_arguments.c
  find: command_line_find_missing(booted, work->new);
  put: NULL;
  test: tests/e2e/test_boot.py::test_a_trial_that_does_not_come_up_falls_back_with_no_further_reboot
- rule: The running kernel is read back
  file: agent/update/kernel/change.c
  find: '!change->tried || str_equal(running, change->tried)'
  put: 'true'
  test: tests/e2e/test_kernel_dnf.py::test_a_named_kernel_is_there_but_not_the_default_before_the_drain_and_one_that_panics_goes
- rule: Packages are read back
  file: agent/update/packages/apply.c
  find: 'old ? installed_is_before(installed, change) : installed_is_after(installed, change)'
  put: 'true'
  test: tests/e2e/test_read_back.py::test_a_package_that_another_program_takes_back_fails_the_update
- rule: A card's versions are read back through its BMC
  file: hw/bluefield/redfish.c
  find: shown && (str_equal(shown, wanted) ||
  put: shown && (true ||
  test: tests/e2e/test_redfish.py::test_secure_boot_and_the_system_are_read_again_though_the_host_is_trusted
- rule: An unhealthy host is rolled back
  file: agent/update/health/health.c
  find: '!baseline || check_all(&round, &problem)'
  put: 'true'
  test: tests/e2e/test_files.py::test_a_failed_health_check_brings_the_old_bytes_back
- rule: Only another boot id proves a reboot
  file: agent/update/update_phases.c
  find: str_empty(boot_id) || str_equal(boot_id, transaction->boot_id)
  put: transaction->phase != PHASE_REBOOTING
  test: tests/e2e/test_files.py::test_a_reboot_is_proved_by_another_boot_id
- rule: A download must have its digest
  file: common/config/source.c
  find: g_ascii_strcasecmp(actual, strchr(source->hash, '-') + 1) != 0
  put: 'false'
  test: tests/e2e/test_files.py::test_remote_sources_are_verified_and_then_need_no_server

# Barriers
- rule: What is staged is on the disk before the journal names it
  file: agent/update/update.c
  find: '|| !barrier_pass(barrier, error))'
  put: ')'
  test: tests/e2e/test_barriers.py
- rule: A staged file's bytes are synced
  file: agent/update/files/stage.c
  find: if (wanted->entry.kind != ENTRY_SYMLINK) barrier_add(staging->barrier, stage->path, name);
  put: ''
  test: tests/e2e/test_barriers.py
- rule: The switch is on the disk before the commit
  file: agent/update/files/stage_apply.c
  find: '.applies = is_filling}, barrier, error) && barrier_pass(barrier, error);'
  put: '.applies = is_filling}, barrier, error);'
  test: tests/e2e/test_barriers.py
- rule: A displaced copy is on the disk before its file is overwritten
  file: agent/update/files/stage_apply.c
  find: '.applies = is_displacing}, barrier, error) && barrier_pass(barrier, error) &&'
  put: '.applies = is_displacing}, barrier, error) &&'
  test: tests/e2e/test_barriers.py
- rule: An undo is on the disk before the journal calls it done
  file: agent/update/files/stage_undo.c
  find: '(Pass){.visit = fill}, barrier, error) && barrier_pass(barrier, error);'
  put: '(Pass){.visit = fill}, barrier, error);'
  test: tests/e2e/test_barriers.py
- rule: The journal's bytes are synced before it takes its name
  file: agent/update/store/store.c
  find: fsync(writing->fd) == 0
  put: 'true'
  test: tests/e2e/test_barriers.py
- rule: The journal's new name is synced
  file: agent/update/store/store.c
  find: '== 0 && fsync(directory) == 0)'
  put: '== 0)'
  test: tests/e2e/test_barriers.py
- rule: Packages' files are on the disk before the journal goes on
  file: agent/update/packages/apply.c
  find: '!is_flushed && syncfs(fd) < 0'
  put: 'false'
  test: tests/e2e/test_barriers.py::test_the_journal_is_never_ahead_of_a_packages_files
- rule: An update that was cut short in the switch is undone
  file: agent/update/update_phases.c
  find: if (phase == PHASE_APPLYING) {
  put: if (phase == PHASE_APPLYING) return commit(update, error); if (false) {
  test: tests/e2e/test_crashes.py::test_a_kill_at_any_call
