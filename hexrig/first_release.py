"""Lists the fields and choices of definitions that release 0.1.0 knows. These lists never change.

That release's clients and workers refuse a definition that holds anything else. So a later field is written only
where it is set, and work that uses one goes only to a worker that says that it knows it.
"""

VERSION = "0.1.0"

_FIELDS = {
    "Build": "name kind source wheel android_files runner_commit",
    "DeviceChanges": "soc tags pool",
    "DrainRequest": "reason",
    "Expectation": "min_sqnr_db min_sqnr_float_db max_rms_steps min_element_db cpu_ops fusions graph checks task",
    "ExportedCase": "id pt2 inputs calibration expect",
    "GraphRule": "op args after count",
    "GridCase": "id grid op args kwargs expect",
    "IssueNote": "reason link expires",
    "JobFilter": "state label name submitter concurrency_group since",
    "JobRequest": (
        "name labels cases precisions recipes socs sdks builds run_on baseline fill_baseline confirm fail_on_drift"
        " known_issues concurrency_group priority fresh rerun_every plain timeout_s memory_mb unserved_timeout_s"
        " queue_timeout_s serial tags pool runtime_sdk latency"
    ),
    "KnownIssue": "reason link expires cases signatures socs archs precisions sdk_from sdk_to min_sqnr_db",
    "KnownIssues": "known_issues",
    "LatencyRequest": "warm_up samples performance_mode per_op",
    "OpCall": "op args kwargs output",
    "OpCase": "id op args kwargs expect",
    "ProgramCase": "id pte inputs outputs expect",
    "ProofRequest": "builds sdks",
    "QualifyRequest": "build sdk",
    "Recipe": (
        "precision per_channel_conv per_channel_linear per_channel_embedding block_size observer"
        " symmetric_activations float_ops online_prepare dlbc linear_to_conv2d disabled_passes shared_buffer"
    ),
    "RerunRequest": "only fresh",
    "ReserveRequest": "duration_s",
    "ScheduleRequest": "cron timezone job also_on_emulator on_new_toolchain triage",
    "Sdk": "version root android_files",
    "SourceCase": "id source expect",
    "StoredIssue": (
        "reason link expires cases signatures socs archs precisions sdk_from sdk_to min_sqnr_db id source author"
        " created_at"
    ),
    "TensorSpec": "shape dtype range step calibration_range values constant",
    "TokenRequest": "name scopes expires_in_s",
    "TriageRequest": "budget_s again",
    "WebhookRequest": "url form secret schedules",
}
_CHOICES = {
    "Build.kind": "release python wheel",
    "Expectation.checks": "integer_reference matching_scales",
    "Expectation.task": "classification embedding",
    "LatencyRequest.performance_mode": (
        "default sustained_high_performance burst high_performance power_saver low_power_saver high_power_saver"
        " low_balanced balanced"
    ),
    "Recipe.observer": "default minmax moving_average histogram",
    "Recipe.precision": "fp16 8a8w 8a4w 16a16w 16a8w 16a4w 16a4w_block 16a2w fp16a8w",
    "TensorSpec.dtype": "float32 float16 int64 int32 int16 int8 uint8 bool",
}

FIELDS = {definition: frozenset(names.split()) for definition, names in _FIELDS.items()}
"""Each definition's fields, by the name of its class."""
CHOICES = {field: frozenset(values.split()) for field, values in _CHOICES.items()}
"""The values of each field that has a fixed set of them, among the definitions that workers and agents read."""
