groups:
  - name: syncline
    rules:
      - alert: SynclinePipelineStalled
        expr: max by (namespace, pipeline) (syncline_pipeline_condition{condition="Stalled"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Pipeline {{ $labels.namespace }}/{{ $labels.pipeline }} is stuck, and waits for a person."
          description: "Run `kubectl syncline status -n {{ $labels.namespace }} {{ $labels.pipeline }}` for the cause."
      - alert: SynclineSinkLagging
        expr: max by (namespace, pipeline, sink) (syncline_sink_lag_seconds) > LAG_SECONDS
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.namespace }}/{{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind Kafka."
          description: The pipeline's status names the bottleneck. Changes older than kafka.retention need a re-copy.
      - alert: SynclineSourceLagging
        expr: max by (namespace, pipeline, source) (syncline_reader_behind_seconds) > LAG_SECONDS
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} of {{ $labels.namespace }}/{{ $labels.pipeline }} is read {{ $value | humanizeDuration }} late."
          description: The pipeline's status names the bottleneck. A binlog that is purged unread needs a re-copy.
      - alert: SynclineBinlogRunningOut
        expr: min by (namespace, pipeline, source) (syncline_reader_binlog_left_seconds) < 6 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "MySQL keeps what source {{ $labels.source }} of {{ $labels.namespace }}/{{ $labels.pipeline }} needs for {{ $value | humanizeDuration }} more."
          description: "Keep binlogs for longer, as `syncline check` shows. One that is purged unread needs a re-copy."
      - alert: SynclineSinkDown
        expr: max by (namespace, pipeline, sink) (syncline_loader_pressure) == 3
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.namespace }}/{{ $labels.pipeline }} is down."
          description: "Its changes wait in Kafka, and the status says for how long they can."
      - alert: SynclineSinkStrained
        expr: max by (namespace, pipeline, sink) (syncline_loader_pressure) == 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.namespace }}/{{ $labels.pipeline }} takes over a second for each request."
          description: "Loaders send fewer requests at once until it recovers."
      - alert: SynclineRetentionRunningOut
        expr: min by (namespace, pipeline, sink) (syncline_sink_retention_left_seconds) < 6 * 3600 and max by (namespace, pipeline, sink) (syncline_sink_lag_seconds) > LAG_SECONDS
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.namespace }}/{{ $labels.pipeline }} has {{ $value | humanizeDuration }} until Kafka drops its changes."
          description: "Bring the sink back, or raise kafka.retention. After that it needs a re-copy."
      - alert: SynclineDeadLetters
        expr: max by (namespace, pipeline, sink) (syncline_loader_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.namespace }}/{{ $labels.pipeline }} has refused {{ $value }} rows."
          description: "After the fix, run `kubectl syncline recopy --dead-letters`."
      - alert: SynclineNotVerified
        expr: max by (namespace, pipeline) (syncline_pipeline_condition{condition="Verified"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The last verification of {{ $labels.namespace }}/{{ $labels.pipeline }} did not find its sinks equal to the source."
          description: "`kubectl syncline verify --repair` lists the rows and mends them."
      - alert: SynclinePartitionsMismatched
        expr: max by (namespace, pipeline) (syncline_pipeline_condition{condition="PartitionsMatched"}) == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Pipeline {{ $labels.namespace }}/{{ $labels.pipeline }} asks for more loaders than its topic has partitions."
          description: Raise kafka.partitions, or ask for fewer loaders.
      - alert: SynclineApprovalPending
        expr: max by (namespace, pipeline, sink) (syncline_sink_pending_approvals) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.sink }} of {{ $labels.namespace }}/{{ $labels.pipeline }} waits for an approval."
          description: "`kubectl syncline status` says what would be done, and `kubectl syncline approve` lets it go ahead."
      - alert: SynclineOperatorDown
        expr: absent(syncline_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Syncline operator is leading.
          description: Pipelines run on, but their status is out of date, and edits and autoscaling wait.
