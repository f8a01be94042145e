# `make check`, the fast loop: the unit tests, and one pass over each thing that users do.
# Keep it under 90 s on two cores. A name that no longer exists fails it.

core = $(addprefix tests/e2e/test_$(1).py::test_,$(2))
CORE_TESTS := \
	$(call core,lifecycle,a_space_from_creation_to_removal what_exec_exits_with \
		a_space_stops_with_its_main_process labels_are_kept_as_given a_bad_option_creates_nothing \
		dockers_spellings run_keeps_a_space_only_when_asked \
		a_published_port_lasts_as_long_as_the_space_runs start_revives_a_dead_gatekeeper) \
	$(call core,run,the_main_job_works_and_leaves_nothing exit_codes streams_are_exact_and_apart \
		the_layout) \
	$(call core,terminal,job_control_resize_and_restored_modes) \
	$(call core,limits,the_defaults_are_in_force_at_grade_strong \
		what_cannot_be_enforced_is_refused) \
	$(call core,logs,all_of_it_or_its_tail) \
	$(call core,corridor,every_refusal_looks_the_same_and_is_recorded) \
	$(call core,transparent,a_connection_is_judged_by_its_name_and_port) \
	$(call core,network_verbs,changes_act_at_once_and_come_back_after_a_restart \
		a_grants_source_is_recorded_and_read_at_each_start) \
	$(call core,window,request_headers) \
	$(call core,code_in,uncommitted_work_arrives_as_it_was) \
	$(call core,code_out,run_diff_apply_rm a_branch_holds_the_commits_and_the_rest) \
	$(call core,code_merge,an_edit_of_the_same_line_conflicts_and_can_be_tried_again) \
	$(call core,cp,a_folder_goes_in_and_comes_back_the_same) \
	$(call core,images,a_space_runs_on_the_image_alone) \
	$(call core,tools,a_filled_volume_is_on_the_path_of_a_space)
CORE_PROBES := host_files packets_to_the_world

# A lab for each probe, since the runner is content if any one of its names exists.
.PHONY: check
check:
	@$(MAKE) -s -j$$(nproc) all lab-tools $(B)/unit-tests
	@$(MAKE) -s --old-file=FORCE test-unit
	@LAB_NO_BUILD=1 $(PYTHON) -m pytest -q $(CORE_TESTS)
	@for probe in $(CORE_PROBES); do \
		LAB_NO_BUILD=1 $(PYTHON) -m probes.lab.run_probes $$probe || exit; done
