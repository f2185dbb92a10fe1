# Generated from crds/ by `UPDATE=1 cargo test --test generated`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: syncpipelines.syncline.dev
spec:
  group: syncline.dev
  names:
    kind: SyncPipeline
    plural: syncpipelines
    shortNames:
    - sp
    singular: syncpipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary.state
      name: State
      type: string
    - jsonPath: .status.topic.partitions
      name: Partitions
      type: integer
    - jsonPath: .status.summary.loaders
      name: Loaders
      type: string
    - jsonPath: .status.summary.rowsPerSecond
      name: Rows/s
      type: integer
    - jsonPath: .status.summary.lag
      name: Lag
      type: string
    - jsonPath: .status.bottleneck.stage
      name: Bottleneck
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.bottleneck.message
      name: Diagnosis
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps one or more stores in step with MySQL, through Kafka.
        properties:
          spec:
            description: Keeps one or more stores in step with MySQL, through Kafka.
            properties:
              approvals:
                description: >-
                  Ids of the copies, sweeps and schema changes that may go ahead. The status
                  lists those that wait.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 256
                type: array
              copies:
                description: >-
                  Holds back copies of whole tables. Changes flow meanwhile. By default no copy
                  waits. A copy is automatic unless it is a table's first, or a request or an edit
                  of this spec caused it.
                properties:
                  maxReplicaLag:
                    description: >-
                      Every copy pauses while the source, if it is a replica, or its
                      `snapshot.replica` is further behind than this.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit, such as 500ms, 5s or 7d
                      rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                  maxThreadsRunning:
                    description: >-
                      Every copy pauses while `Threads_running` is above this, on the source or on
                      its `snapshot.replica`. The count includes Syncline's own threads.
                    format: int64
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  maxUnapprovedRows:
                    description: An automatic copy of more rows than this waits for approval.
                    format: int64
                    minimum: 0.0
                    type: integer
                  window:
                    description: >-
                      Automatic copies run only in this window. One that it interrupts goes on when
                      it next opens.
                    properties:
                      aboveRows:
                        default: 0
                        description: Copies of up to this many rows run at any time.
                        format: int64
                        minimum: 0.0
                        type: integer
                      duration:
                        description: How long it stays open.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit, such as 500ms, 5s or 7d
                          rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                      schedule:
                        description: When it opens, as a cron expression such as `0 22 * * *`.
                        type: string
                      timeZone:
                        description: "The schedule's zone: a name such as `Asia/Shanghai`, or an offset such as `+08:00`. The default is UTC."
                        type: string
                    required:
                    - duration
                    - schedule
                    type: object
                type: object
              deletionPolicy:
                default: Retain
                description: >-
                  What deleting this resource does to its topics and consumer groups. With
                  `Retain`, a pipeline created under the same name resumes. The sinks' data always stays.
                enum:
                - Retain
                - Delete
                type: string
              hashKey:
                description: The key of every `Hash` mask. A new value copies the masked tables again.
                properties:
                  secretKeyRef:
                    description: One key of a Secret in the pipeline's namespace.
                    properties:
                      key:
                        description: The key within it.
                        maxLength: 253
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                          rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: give the name of a Secret in the pipeline's own namespace
                          rule: >-
                            self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              kafka:
                description: The Kafka cluster, and the pipeline's topic on it.
                properties:
                  bootstrapServers:
                    description: Each as `host:port`.
                    items:
                      maxLength: 261
                      minLength: 3
                      type: string
                      x-kubernetes-validations:
                      - message: write one broker per item, as host:port with no scheme
                        rule: self.matches(r'^([-A-Za-z0-9_.]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}$')
                    maxItems: 32
                    minItems: 1
                    type: array
                  delivery:
                    description: "`ExactlyOnce`, the default, writes in transactions. `AtLeastOnce` is for brokers that have none."
                    enum:
                    - ExactlyOnce
                    - AtLeastOnce
                    type: string
                  partitions:
                    description: "Can be raised, never lowered. The default is set once: 16, or twice the most loaders if that is more."
                    format: int64
                    maximum: 1024
                    minimum: 1
                    type: integer
                  properties:
                    additionalProperties:
                      type: string
                    description: >-
                      Settings for every client, by their librdkafka names. Only those that tune are
                      accepted.
                    maxProperties: 64
                    type: object
                  replicationFactor:
                    description: >-
                      The default is 3, or the number of brokers if that is less, counting those that
                      are down. It can not be applied to a topic that exists.
                    format: int64
                    maximum: 32
                    minimum: 1
                    type: integer
                  retention:
                    default: 7days
                    description: >-
                      How long the data and dead-letter topics keep records. An edit is applied to
                      them.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit, such as 500ms, 5s or 7d
                      rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                  sasl:
                    description: Turns SASL authentication on.
                    properties:
                      mechanism:
                        description: As the broker names it.
                        enum:
                        - PLAIN
                        - SCRAM-SHA-256
                        - SCRAM-SHA-512
                        - OAUTHBEARER
                        - AWS_MSK_IAM
                        type: string
                      password:
                        description: The user's password, the OAuth client secret, or the AWS secret access key.
                        properties:
                          secretKeyRef:
                            description: One key of a Secret in the pipeline's namespace.
                            properties:
                              key:
                                description: The key within it.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: give the name of a Secret in the pipeline's own namespace
                                  rule: >-
                                    self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      region:
                        description: "For AWS_MSK_IAM: the cluster's region."
                        maxLength: 32
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: write it like eu-west-1
                          rule: self.matches(r'^[-a-z0-9]+$')
                      scope:
                        description: "For OAUTHBEARER: the scope to ask for."
                        type: string
                      sessionToken:
                        description: "For AWS_MSK_IAM: the session token of temporary credentials."
                        properties:
                          secretKeyRef:
                            description: One key of a Secret in the pipeline's namespace.
                            properties:
                              key:
                                description: The key within it.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: give the name of a Secret in the pipeline's own namespace
                                  rule: >-
                                    self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      tokenUrl:
                        description: "For OAUTHBEARER: where the client gets its tokens."
                        maxLength: 2048
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: "write it like https://host:port, with no query and no credentials: those have their own fields"
                          rule: self.matches('^https?://[^@?# ]+$')
                      user:
                        description: The name to log in with, the OAuth client id, or the AWS access key id.
                        maxLength: 256
                        minLength: 1
                        type: string
                    required:
                    - mechanism
                    - password
                    - user
                    type: object
                    x-kubernetes-validations:
                    - message: give tokenUrl with OAUTHBEARER, and only then
                      rule: (self.mechanism == 'OAUTHBEARER') == has(self.tokenUrl)
                    - message: give region with AWS_MSK_IAM, and only then
                      rule: (self.mechanism == 'AWS_MSK_IAM') == has(self.region)
                  stateTopic:
                    description: >-
                      The compacted topic that holds checkpoints. The default follows from `topic`.
                      It can not be changed.
                    maxLength: 249
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use letters, digits, '.', '_' and '-', starting with a letter or digit
                      rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._]*$')
                  tls:
                    description: Turns TLS on; `{}` trusts the system's authorities.
                    properties:
                      ca:
                        description: The authority that signed the server's certificate. The default is the system's.
                        properties:
                          secretKeyRef:
                            description: One key of a Secret in the pipeline's namespace.
                            properties:
                              key:
                                description: The key within it.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: give the name of a Secret in the pipeline's own namespace
                                  rule: >-
                                    self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      cert:
                        description: A client certificate, for mutual TLS.
                        properties:
                          secretKeyRef:
                            description: One key of a Secret in the pipeline's namespace.
                            properties:
                              key:
                                description: The key within it.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: give the name of a Secret in the pipeline's own namespace
                                  rule: >-
                                    self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                      key:
                        description: The client certificate's private key.
                        properties:
                          secretKeyRef:
                            description: One key of a Secret in the pipeline's namespace.
                            properties:
                              key:
                                description: The key within it.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                  rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                                x-kubernetes-validations:
                                - message: give the name of a Secret in the pipeline's own namespace
                                  rule: >-
                                    self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give both cert and key
                      rule: has(self.cert) == has(self.key)
                  topic:
                    description: The default is `syncline.<namespace>.<name>`. It can not be changed.
                    maxLength: 243
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: use letters, digits, '.', '_' and '-', starting with a letter or digit
                      rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._]*$')
                  topicConfig:
                    additionalProperties:
                      type: string
                    description: >-
                      Further settings for the data topic, by their Kafka names. An edit is applied
                      to it.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: "remove cleanup.policy: compaction would drop changes that a sink has not read"
                      rule: "!('cleanup.policy' in self)"
                    - message: set kafka.retention in place of retention.ms
                      rule: "!('retention.ms' in self)"
                    - message: "unclean.leader.election.enable can only be \"false\": otherwise Kafka can lose rows that it has acknowledged"
                      rule: "!('unclean.leader.election.enable' in self) || self['unclean.leader.election.enable'] == 'false'"
                required:
                - bootstrapServers
                type: object
                x-kubernetes-validations:
                - message: "topic can not be changed, because the checkpoint and the sinks' offsets belong to it: create a new pipeline for a new topic"
                  rule: >-
                    has(self.topic) == has(oldSelf.topic) && (!has(self.topic) || self.topic ==
                    oldSelf.topic)
                - message: "stateTopic can not be changed, because it holds the checkpoint: create a new pipeline for a new topic"
                  rule: >-
                    has(self.stateTopic) == has(oldSelf.stateTopic) && (!has(self.stateTopic) ||
                    self.stateTopic == oldSelf.stateTopic)
              recopy:
                description: Re-copies to make. Each runs once, when its id is first seen.
                items:
                  properties:
                    deadLetters:
                      description: Copies only the rows that went to the dead-letter topic.
                      type: boolean
                    id:
                      description: Any name not used before.
                      maxLength: 128
                      minLength: 1
                      type: string
                    regex:
                      description: Those patterns are regular expressions.
                      type: boolean
                    sinks:
                      description: The default is every sink.
                      items:
                        type: string
                      maxItems: 32
                      type: array
                    tables:
                      description: Patterns like `tables[].from`. The default is every table.
                      items:
                        maxLength: 129
                        minLength: 3
                        type: string
                        x-kubernetes-validations:
                        - message: write it as database.table, where * is a wildcard
                          rule: self.matches(r'^([^.]+[.].|[.][*+])')
                      maxItems: 256
                      type: array
                  required:
                  - id
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              recovery:
                default: Automatic
                description: >-
                  What happens when MySQL or Kafka has dropped changes that the pipeline still
                  needed. `Automatic` re-copies the tables and sweeps the targets. `Manual` stops and
                  says so.
                enum:
                - Automatic
                - Manual
                type: string
              schemaChanges:
                default: Follow
                description: >-
                  What targets do when a source table's definition changes. `Follow` adds and
                  widens columns, and destroys nothing. `Mirror` also drops what the source drops.
                  `Pause` stops the table until a person approves.
                enum:
                - Follow
                - Mirror
                - Pause
                type: string
              sinks:
                description: The stores to keep in step. Without any, the pipeline ends at Kafka.
                items:
                  description: Names exactly one kind of store.
                  properties:
                    clickhouse:
                      description: ClickHouse.
                      properties:
                        cluster:
                          description: >-
                            A name from `system.clusters`. Tables are then created on each of its servers,
                            and replicated among them all.
                          maxLength: 255
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: give the name as system.clusters has it, and not as a macro
                            rule: self.matches(r'^[-A-Za-z0-9_.]+$')
                        database:
                          description: The database that holds the targets.
                          maxLength: 256
                          minLength: 1
                          type: string
                        fallbackUrls:
                          description: >-
                            More addresses like `url`, each a replica of the same tables. When one fails,
                            requests move on to the next.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: "write it like url, with no query and no credentials: those have their own fields"
                              rule: "!self.contains('@')"
                          maxItems: 15
                          type: array
                        outOfRangeDates:
                          description: >-
                            What a server that holds only the years 1900 to 2299 gets for another date. The
                            default is `Nearest`, unless the table has had NULL so far. An edit copies the
                            tables that have dates again.
                          enum:
                          - Nearest
                          - SetNull
                          type: string
                        password:
                          description: The user's password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        quorum:
                          description: >-
                            How many replicas must have a row before it counts as stored. The default is
                            more than half.
                          format: int64
                          maximum: 64
                          minimum: 1
                          type: integer
                        tls:
                          default: {}
                          description: Certificates, in PEM.
                          properties:
                            ca:
                              description: The authority that signed the server's certificate. The default is the system's.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            cert:
                              description: A client certificate, for mutual TLS.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            key:
                              description: The client certificate's private key.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give both cert and key
                            rule: has(self.cert) == has(self.key)
                        url:
                          description: The HTTP interface's address.
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: "write it like https://host:port, with no query and no credentials: those have their own fields"
                            rule: self.matches('^https?://[^@?# ]+$')
                        user:
                          description: The name to log in with. The default is the server's.
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - database
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: a password needs a user
                        rule: "!has(self.password) || has(self.user)"
                      - message: "tls has no effect on an http:// url: use https://"
                        rule: >-
                          self.url.startsWith('https') || !has(self.tls) || !has(self.tls.ca) &&
                          !has(self.tls.cert)
                    consumerGroup:
                      description: >-
                        The default is `syncline.<namespace>.<name>:<sink>`. A new group reads the
                        topic again.
                      maxLength: 255
                      minLength: 1
                      type: string
                    deadLetter:
                      description: >-
                        Sends a row that the store refuses to a topic, in place of holding it and
                        trying again.
                      properties:
                        maxRows:
                          default: 1000
                          description: A table stops after all once so many of its rows wait to be copied again.
                          format: int64
                          maximum: 100000
                          minimum: 1
                          type: integer
                        topic:
                          description: The default is the data topic's name and `-dead`.
                          maxLength: 249
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: use letters, digits, '.', '_' and '-', starting with a letter or digit
                            rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._]*$')
                      type: object
                    deletes:
                      description: >-
                        What becomes of a row that MySQL deletes. `Mirror`, the default, deletes it.
                        `Mark` sets `_syncline_deleted` to 1. `Keep` leaves it as it was.
                      enum:
                      - Mirror
                      - Mark
                      - Keep
                      type: string
                    doris:
                      description: Apache Doris.
                      properties:
                        backendUrl:
                          description: >-
                            A backend's HTTP address, for when the one that the frontend redirects to can't
                            be reached.
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: "write it like https://host:port, with no query and no credentials: those have their own fields"
                            rule: self.matches('^https?://[^@?# ]+$')
                        compression:
                          description: >-
                            How loads are compressed, for the versions of Doris that take that. The default
                            is `Gzip`.
                          enum:
                          - Gzip
                          - None
                          type: string
                        database:
                          description: The database that holds the targets.
                          maxLength: 256
                          minLength: 1
                          type: string
                        fallbackUrls:
                          description: >-
                            More frontends, each like `url`. When one fails, loads and SQL move on to the
                            next.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: "write it like url, with no query and no credentials: those have their own fields"
                              rule: "!self.contains('@')"
                          maxItems: 15
                          type: array
                        groupCommit:
                          description: >-
                            Has Doris join the loads of all loaders into one commit every 50 ms, so that
                            rows need not wait for a batch.
                          type: boolean
                        headers:
                          additionalProperties:
                            type: string
                          description: Further Stream Load headers. Those that decide what is stored are refused.
                          maxProperties: 32
                          type: object
                        labelPrefix:
                          description: What each load's label starts with. The default is `syncline`.
                          maxLength: 64
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: use letters, digits, '-' and '_'
                            rule: self.matches(r'^[-_A-Za-z0-9]+$')
                        password:
                          description: The user's password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        queryHost:
                          description: The host of `queryPort`, if that is not the one in `url`.
                          maxLength: 253
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: write a host with no scheme or port, and an IPv6 address in brackets
                            rule: self.matches(r'^([-_.A-Za-z0-9]+|\[[0-9A-Fa-f:.]+\])$')
                        queryPort:
                          description: The frontends' MySQL port, which takes all SQL. The default is 9030.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        queryTls:
                          description: >-
                            Whether SQL is sent over TLS, with the settings in `tls`. By default it is if
                            `url` starts with `https`.
                          type: boolean
                        table:
                          description: How tables are created, unless an entry of `tables` says.
                          properties:
                            buckets:
                              description: The default is `AUTO`.
                              format: int64
                              maximum: 1024
                              minimum: 1
                              type: integer
                            partitionBy:
                              description: Partitions the table by a NOT NULL date column, which joins its key.
                              properties:
                                column:
                                  description: The column's name.
                                  type: string
                                every:
                                  description: What one partition covers.
                                  enum:
                                  - Day
                                  - Week
                                  - Month
                                  - Year
                                  type: string
                              required:
                              - column
                              - every
                              type: object
                            properties:
                              additionalProperties:
                                type: string
                              description: Further `PROPERTIES`.
                              type: object
                            replicas:
                              description: The default is 3, or the number of backends if that is less.
                              format: int64
                              maximum: 32
                              minimum: 1
                              type: integer
                            types:
                              additionalProperties:
                                type: string
                              description: By column, the Doris type to give it, such as `JSON` or `VARCHAR(40)`.
                              type: object
                          type: object
                        timeZone:
                          description: >-
                            The zone in which a TIMESTAMP is stored, since Doris has no type for an
                            instant. The default is UTC.
                          type: string
                        tls:
                          default: {}
                          description: Certificates, in PEM.
                          properties:
                            ca:
                              description: The authority that signed the server's certificate. The default is the system's.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            cert:
                              description: A client certificate, for mutual TLS.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            key:
                              description: The client certificate's private key.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give both cert and key
                            rule: has(self.cert) == has(self.key)
                        url:
                          description: A frontend's HTTP address.
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: "write it like https://host:port, with no query and no credentials: those have their own fields"
                            rule: self.matches('^https?://[^@?# ]+$')
                        user:
                          description: The name to log in with.
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - database
                      - url
                      - user
                      type: object
                      x-kubernetes-validations:
                      - message: "tls has no effect on an http:// url: use https://, or set queryTls"
                        rule: >-
                          self.url.startsWith('https') || has(self.queryTls) && self.queryTls ||
                          !has(self.tls) || !has(self.tls.ca) && !has(self.tls.cert)
                    elasticsearch:
                      description: Elasticsearch or OpenSearch.
                      properties:
                        apiKey:
                          description: An API key in its encoded form, in place of a user and password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        aws:
                          description: Signs requests for Amazon OpenSearch Service, in place of a user or an API key.
                          properties:
                            accessKeyId:
                              description: The access key's id.
                              maxLength: 128
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: give the id alone, like AKIA...
                                rule: self.matches(r'^[A-Za-z0-9_]+$')
                            region:
                              description: The domain's or the collection's region.
                              maxLength: 32
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: write it like eu-west-1
                                rule: self.matches(r'^[-a-z0-9]+$')
                            secretAccessKey:
                              description: The access key's secret.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            service:
                              description: "`es` for a domain, or `aoss` for a Serverless collection. The default is `aoss` if the url has `.aoss.` in it."
                              enum:
                              - es
                              - aoss
                              type: string
                            sessionToken:
                              description: The session token of temporary credentials.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                          required:
                          - accessKeyId
                          - region
                          - secretAccessKey
                          type: object
                        fallbackUrls:
                          description: More addresses like `url`. When one fails, requests move on to the next.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: "write it like url, with no query and no credentials: those have their own fields"
                              rule: "!self.contains('@')"
                          maxItems: 15
                          type: array
                        index:
                          description: How indices are created, unless an entry of `tables` says.
                          properties:
                            mappings:
                              description: >-
                                As in a request that creates an index. Columns that it leaves out get the usual
                                fields.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            revision:
                              description: >-
                                A new number rebuilds the target as `<name>-r<revision>`, and then points
                                `<name>` at that in one step.
                              format: int64
                              minimum: 0.0
                              type: integer
                            settings:
                              description: As in a request that creates an index.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            warmup:
                              description: Bodies of searches to run on a rebuilt index before it takes over.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 64
                              type: array
                          type: object
                        password:
                          description: The user's password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        tls:
                          default: {}
                          description: Certificates, in PEM.
                          properties:
                            ca:
                              description: The authority that signed the server's certificate. The default is the system's.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            cert:
                              description: A client certificate, for mutual TLS.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            key:
                              description: The client certificate's private key.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give both cert and key
                            rule: has(self.cert) == has(self.key)
                        url:
                          description: A node's or a load balancer's HTTP address.
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: "write it like https://host:port, with no query and no credentials: those have their own fields"
                            rule: self.matches('^https?://[^@?# ]+$')
                        user:
                          description: The name to log in with.
                          maxLength: 256
                          minLength: 1
                          type: string
                        waitForActiveShards:
                          description: "How many copies of a shard must be active for a write: a number in quotes, or `all`."
                          maxLength: 4
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: write all, or a number in quotes
                            rule: self.matches(r'^(all|[0-9]+)$')
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: give either apiKey, or user and password
                        rule: "!has(self.apiKey) || !has(self.user)"
                      - message: "a request that is signed for aws carries no other login: remove user and apiKey"
                        rule: "!has(self.aws) || !has(self.apiKey) && !has(self.user)"
                      - message: a password needs a user
                        rule: "!has(self.password) || has(self.user)"
                      - message: "tls has no effect on an http:// url: use https://"
                        rule: >-
                          self.url.startsWith('https') || !has(self.tls) || !has(self.tls.ca) &&
                          !has(self.tls.cert)
                    hbase:
                      description: Apache HBase.
                      properties:
                        fallbackUrls:
                          description: More gateways, written like `url`. When one fails, calls move on to the next.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: "write it like url, with no query and no credentials: those have their own fields"
                              rule: "!self.contains('@')"
                          maxItems: 15
                          type: array
                        family:
                          description: The column family, which only Syncline may write. The default is `d`.
                          maxLength: 64
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: use letters, digits and '_'
                            rule: self.matches(r'^[_A-Za-z0-9]+$')
                        namespace:
                          description: The namespace that holds the targets. The default is `default`.
                          maxLength: 64
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: use letters, digits and '_'
                            rule: self.matches(r'^[_A-Za-z0-9]+$')
                        password:
                          description: The user's password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        rowKey:
                          description: >-
                            A template for each row's key, such as `{user_id}#{id}`. The default is
                            `{_key}`.
                          maxLength: 255
                          minLength: 1
                          type: string
                        saltBuckets:
                          description: >-
                            Starts each row key with one of so many prefixes, such as `07:`, and splits a
                            new table at them.
                          format: int64
                          maximum: 100
                          minimum: 2
                          type: integer
                        tls:
                          default: {}
                          description: Certificates, in PEM.
                          properties:
                            ca:
                              description: The authority that signed the server's certificate. The default is the system's.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            cert:
                              description: A client certificate, for mutual TLS.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            key:
                              description: The client certificate's private key.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give both cert and key
                            rule: has(self.cert) == has(self.key)
                        url:
                          description: "A Thrift2 gateway: `thrift://host:9090`, `thrift+framed://`, or `http://` or `https://` for its HTTP mode."
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              write it like thrift://host:9090 or https://host:9090, with no query and no
                              credentials
                            rule: self.matches('^(thrift|thrift[+]framed|https?)://[^@?# ]+$')
                        user:
                          description: The name for HTTP basic authentication, at a proxy such as Knox.
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: "a thrift:// url carries no login: run the gateway with -http, and use https://"
                        rule: "!has(self.user) || self.url.startsWith('http')"
                      - message: a password needs a user
                        rule: "!has(self.password) || has(self.user)"
                      - message: "tls has no effect on an http:// url: use https://"
                        rule: >-
                          self.url.startsWith('https') || !has(self.tls) || !has(self.tls.ca) &&
                          !has(self.tls.cert)
                    loader:
                      default: {}
                      description: The pods that write to this sink.
                      properties:
                        autoscaling:
                          description: Lets the operator choose the number of loaders.
                          properties:
                            maxReplicas:
                              default: 8
                              description: The most loaders. The topic's partition count also limits them.
                              format: int64
                              maximum: 512
                              minimum: 1
                              type: integer
                            minReplicas:
                              default: 1
                              description: The fewest loaders.
                              format: int64
                              maximum: 512
                              minimum: 1
                              type: integer
                            targetLag:
                              default: 30s
                              description: How far behind Kafka the sink may be.
                              maxLength: 64
                              type: string
                              x-kubernetes-validations:
                              - message: write a number and a unit, such as 500ms, 5s or 7d
                                rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                          type: object
                          x-kubernetes-validations:
                          - message: minReplicas must not be more than maxReplicas
                            rule: self.minReplicas <= self.maxReplicas
                        batch:
                          default: {}
                          description: A batch is sent when it reaches any of these limits.
                          properties:
                            maxBytes:
                              default: 4194304
                              description: Bytes in one request, such as `1048576` or `8Mi`.
                              maximum: 1073741824
                              minimum: 1
                              pattern: ^[0-9]+([.][0-9]+)? ?([kKMG]i?)?B?$
                              x-kubernetes-int-or-string: true
                            maxRows:
                              default: 20000
                              description: Rows in one request.
                              format: int64
                              maximum: 1000000
                              minimum: 1
                              type: integer
                            maxWait:
                              description: >-
                                The least time between two requests for a target that are not full, over all
                                loaders. The default depends on the kind of sink, and makes no loader wait over 2 s.
                              maxLength: 64
                              type: string
                              x-kubernetes-validations:
                              - message: write a number and a unit, such as 500ms, 5s or 7d
                                rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                          type: object
                        maxInFlight:
                          default: 4
                          description: The most requests that one loader has open at the sink.
                          format: int64
                          maximum: 64
                          minimum: 1
                          type: integer
                        pod:
                          default: {}
                          description: Resources, placement and labels of the pods.
                          properties:
                            affinity:
                              description: As in a pod.
                              properties:
                                nodeAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          preference:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - preference
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      properties:
                                        nodeSelectorTerms:
                                          items:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          type: array
                                      required:
                                      - nodeSelectorTerms
                                      type: object
                                  type: object
                                podAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                                podAntiAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                              type: object
                            annotations:
                              additionalProperties:
                                type: string
                              description: Added to each pod.
                              maxProperties: 64
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Added to each pod.
                              maxProperties: 64
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: As in a pod.
                              type: object
                            resources:
                              description: As in a container. The default is set in the operator's chart.
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            tolerations:
                              description: As in a pod.
                              items:
                                properties:
                                  effect:
                                    type: string
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  tolerationSeconds:
                                    format: int64
                                    type: integer
                                  value:
                                    type: string
                                type: object
                              type: array
                            topologySpreadConstraints:
                              description: As in a pod.
                              items:
                                properties:
                                  labelSelector:
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                  matchLabelKeys:
                                    items:
                                      type: string
                                    type: array
                                  maxSkew:
                                    format: int32
                                    type: integer
                                  minDomains:
                                    format: int32
                                    type: integer
                                  nodeAffinityPolicy:
                                    type: string
                                  nodeTaintsPolicy:
                                    type: string
                                  topologyKey:
                                    type: string
                                  whenUnsatisfiable:
                                    type: string
                                required:
                                - maxSkew
                                - topologyKey
                                - whenUnsatisfiable
                                type: object
                              type: array
                          type: object
                        replicas:
                          description: A fixed number of loaders, in place of `autoscaling`. The default is 1.
                          format: int64
                          maximum: 512
                          minimum: 1
                          type: integer
                        retry:
                          default: {}
                          description: >-
                            A failed request is tried again for as long as it takes, so no row is given up
                            on.
                          properties:
                            maxBackoff:
                              default: 10s
                              description: The longest wait.
                              maxLength: 64
                              type: string
                              x-kubernetes-validations:
                              - message: write a number and a unit, such as 500ms, 5s or 7d
                                rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                            minBackoff:
                              default: 100ms
                              description: The wait after the first failure.
                              maxLength: 64
                              type: string
                              x-kubernetes-validations:
                              - message: write a number and a unit, such as 500ms, 5s or 7d
                                rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                            reportAfter:
                              default: 3
                              description: After this many failures in a row the sink is reported as failing.
                              format: int64
                              maximum: 1000
                              minimum: 1
                              type: integer
                            requestTimeout:
                              default: 1m
                              description: How long one request may take.
                              maxLength: 64
                              type: string
                              x-kubernetes-validations:
                              - message: write a number and a unit, such as 500ms, 5s or 7d
                                rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: set either replicas or autoscaling
                        rule: "!has(self.replicas) || !has(self.autoscaling)"
                    name:
                      description: Part of the consumer group's name, so renaming a sink makes it a new one.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          use lower-case letters, digits and '-', starting and ending with a letter or
                          digit
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    redis:
                      description: Redis or Valkey, standalone or as a cluster.
                      properties:
                        fallbackUrls:
                          description: "More addresses like `url`: the other Sentinels, more nodes of a cluster, or the replicas that may be promoted."
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                            x-kubernetes-validations:
                            - message: "write it like url, with no query and no credentials: those have their own fields"
                              rule: "!self.contains('@')"
                          maxItems: 15
                          type: array
                        key:
                          description: >-
                            A template for each row's key, such as `order:{id}`. The default is
                            `{_target}:{_key}`.
                          maxLength: 255
                          minLength: 1
                          type: string
                        password:
                          description: The user's password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        sentinel:
                          description: Says that the addresses are Sentinels, which know the primary.
                          properties:
                            masterName:
                              description: The name under which the Sentinels watch the primary, such as `mymaster`.
                              maxLength: 255
                              minLength: 1
                              type: string
                            password:
                              description: The Sentinels' password, if they want one.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            user:
                              description: The name to log in to the Sentinels with.
                              maxLength: 256
                              minLength: 1
                              type: string
                          required:
                          - masterName
                          type: object
                        tls:
                          default: {}
                          description: Certificates, in PEM.
                          properties:
                            ca:
                              description: The authority that signed the server's certificate. The default is the system's.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            cert:
                              description: A client certificate, for mutual TLS.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            key:
                              description: The client certificate's private key.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: give both cert and key
                            rule: has(self.cert) == has(self.key)
                        ttl:
                          description: How long a key lives after its row was last written. The default is for ever.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit, such as 500ms, 5s or 7d
                            rule: self.matches('^([0-9]{1,9} ?(ms|s|m|min|h|d|days?|w) ?)+$')
                        url:
                          description: "`redis://host:port`, or `rediss://` for TLS, with an optional `/database`. Any node of a cluster will do."
                          maxLength: 2048
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: "write it like redis://host:6379, with no query and no credentials: those have their own fields"
                            rule: self.matches('^rediss?://[^@?# ]+$')
                        user:
                          description: The name to log in with.
                          maxLength: 256
                          minLength: 1
                          type: string
                        value:
                          default: Json
                          description: "`Json` stores a string that holds the row. `Hash` stores a field for each column that is not NULL."
                          enum:
                          - Json
                          - Hash
                          type: string
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: "tls has no effect on a redis:// url: use rediss://"
                        rule: >-
                          self.url.startsWith('rediss') || !has(self.tls) || !has(self.tls.ca) &&
                          !has(self.tls.cert)
                    suspend:
                      default: false
                      description: Stops this sink's loaders. Its changes wait in Kafka.
                      type: boolean
                    tables:
                      description: >-
                        The captured tables that this sink takes, and how. A table follows the first
                        entry that matches it. The default is all of them.
                      items:
                        properties:
                          alias:
                            description: An Elasticsearch alias over all of the table's indices, to read from.
                            maxLength: 255
                            minLength: 1
                            type: string
                          columns:
                            description: Columns that this sink alone does without, by their names in Kafka.
                            properties:
                              exclude:
                                description: Columns to leave out.
                                items:
                                  type: string
                                type: array
                              mask:
                                additionalProperties:
                                  enum:
                                  - Redact
                                  - Hash
                                  type: string
                                description: By column, `Redact` or `Hash`.
                                type: object
                              shed:
                                description: >-
                                  Columns that are written as NULL while the sink is strained. Those rows are
                                  copied again afterwards.
                                items:
                                  type: string
                                type: array
                            type: object
                          deletes:
                            description: In place of the sink's `deletes`.
                            enum:
                            - Mirror
                            - Mark
                            - Keep
                            type: string
                          exclude:
                            description: Patterns like `from`, for tables that this entry does not match.
                            items:
                              type: string
                            type: array
                          from:
                            description: "`database.table`; `*` is a wildcard."
                            maxLength: 129
                            minLength: 3
                            type: string
                          index:
                            description: In place of `elasticsearch.index`.
                            properties:
                              mappings:
                                description: >-
                                  As in a request that creates an index. Columns that it leaves out get the usual
                                  fields.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              revision:
                                description: >-
                                  A new number rebuilds the target as `<name>-r<revision>`, and then points
                                  `<name>` at that in one step.
                                format: int64
                                minimum: 0.0
                                type: integer
                              settings:
                                description: As in a request that creates an index.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              warmup:
                                description: Bodies of searches to run on a rebuilt index before it takes over.
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 64
                                type: array
                            type: object
                          key:
                            description: >-
                              A template for the Redis key, the HBase row key or the Elasticsearch `_id`. It
                              must use all of the row's key.
                            maxLength: 255
                            minLength: 1
                            type: string
                          maxTargets:
                            description: The most targets that the template may name. The default is 256.
                            format: int64
                            maximum: 4096
                            minimum: 1
                            type: integer
                          regex:
                            description: "`from` and `exclude` are regular expressions for the whole `database.table`, and `to` may use `$1` or `${name}`."
                            type: boolean
                          routing:
                            description: A template for the Elasticsearch routing value.
                            maxLength: 255
                            minLength: 1
                            type: string
                          table:
                            description: In place of `doris.table`.
                            properties:
                              buckets:
                                description: The default is `AUTO`.
                                format: int64
                                maximum: 1024
                                minimum: 1
                                type: integer
                              partitionBy:
                                description: Partitions the table by a NOT NULL date column, which joins its key.
                                properties:
                                  column:
                                    description: The column's name.
                                    type: string
                                  every:
                                    description: What one partition covers.
                                    enum:
                                    - Day
                                    - Week
                                    - Month
                                    - Year
                                    type: string
                                required:
                                - column
                                - every
                                type: object
                              properties:
                                additionalProperties:
                                  type: string
                                description: Further `PROPERTIES`.
                                type: object
                              replicas:
                                description: The default is 3, or the number of backends if that is less.
                                format: int64
                                maximum: 32
                                minimum: 1
                                type: integer
                              types:
                                additionalProperties:
                                  type: string
                                description: By column, the Doris type to give it, such as `JSON` or `VARCHAR(40)`.
                                type: object
                            type: object
                          to:
                            description: >-
                              The target's name, or a template over the row such as
                              `orders_{create_time:%Y%m}`.
                            maxLength: 255
                            minLength: 1
                            type: string
                        required:
                        - from
                        type: object
                      maxItems: 2000
                      type: array
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: name exactly one of doris, elasticsearch, redis, clickhouse and hbase
                    rule: "[has(self.doris), has(self.elasticsearch), has(self.redis), has(self.clickhouse), has(self.hbase)].exists_one(it, it)"
                  - message: "a sink's kind can not be changed, because the new store would lack the rows already loaded: give the new sink a new name"
                    rule: >-
                      has(self.doris) == has(oldSelf.doris) && has(self.redis) == has(oldSelf.redis)
                      && has(self.clickhouse) == has(oldSelf.clickhouse) && has(self.hbase) ==
                      has(oldSelf.hbase)
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              sources:
                description: One entry per MySQL server; several for shards.
                items:
                  properties:
                    mysql:
                      description: The server, and how to log in.
                      properties:
                        host:
                          description: A name or an IP address.
                          maxLength: 253
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: give only a host name or an IP address; the port has its own field
                            rule: self.matches(r'^[-A-Za-z0-9_.]+$|^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$')
                        password:
                          description: The user's password.
                          properties:
                            secretKeyRef:
                              description: One key of a Secret in the pipeline's namespace.
                              properties:
                                key:
                                  description: The key within it.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                    rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give the name of a Secret in the pipeline's own namespace
                                    rule: >-
                                      self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - secretKeyRef
                          type: object
                        port:
                          default: 3306
                          description: The port of the classic protocol.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        tls:
                          default: {}
                          description: How the connection is encrypted.
                          properties:
                            ca:
                              description: >-
                                The authority that signed the server's certificate, in PEM. No other is then
                                trusted.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            cert:
                              description: A client certificate in PEM, for an account that requires one.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            key:
                              description: The client certificate's private key, in PEM.
                              properties:
                                secretKeyRef:
                                  description: One key of a Secret in the pipeline's namespace.
                                  properties:
                                    key:
                                      description: The key within it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: "give a key of the Secret: letters, digits, '-', '_' and '.'"
                                        rule: self.matches(r'^[.]?[-A-Za-z0-9_][-A-Za-z0-9_.]*$')
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                      x-kubernetes-validations:
                                      - message: give the name of a Secret in the pipeline's own namespace
                                        rule: >-
                                          self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - secretKeyRef
                              type: object
                            mode:
                              description: >-
                                As the MySQL client's `--ssl-mode`. The default is `VerifyIdentity` with a
                                `ca`, `Required` with only a `cert`, and otherwise `Preferred`.
                              enum:
                              - Disabled
                              - Preferred
                              - Required
                              - VerifyCA
                              - VerifyIdentity
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: give both cert and key
                            rule: has(self.cert) == has(self.key)
                        user:
                          description: "`syncline check` names the privileges that it needs."
                          maxLength: 256
                          minLength: 1
                          type: string
                      required:
                      - host
                      - user
                      type: object
                    name:
                      description: Part of every record's key, so renaming a source makes it a new one.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          use lower-case letters, digits and '-', starting and ending with a letter or
                          digit
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    reader:
                      default: {}
                      description: The pod that reads this source.
                      properties:
                        pod:
                          default: {}
                          description: Resources, placement and labels of the pods.
                          properties:
                            affinity:
                              description: As in a pod.
                              properties:
                                nodeAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          preference:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - preference
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      properties:
                                        nodeSelectorTerms:
                                          items:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchFields:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                            type: object
                                          type: array
                                      required:
                                      - nodeSelectorTerms
                                      type: object
                                  type: object
                                podAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                                podAntiAffinity:
                                  properties:
                                    preferredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          podAffinityTerm:
                                            properties:
                                              labelSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              matchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              mismatchLabelKeys:
                                                items:
                                                  type: string
                                                type: array
                                              namespaceSelector:
                                                properties:
                                                  matchExpressions:
                                                    items:
                                                      properties:
                                                        key:
                                                          type: string
                                                        operator:
                                                          type: string
                                                        values:
                                                          items:
                                                            type: string
                                                          type: array
                                                      required:
                                                      - key
                                                      - operator
                                                      type: object
                                                    type: array
                                                  matchLabels:
                                                    additionalProperties:
                                                      type: string
                                                    type: object
                                                type: object
                                              namespaces:
                                                items:
                                                  type: string
                                                type: array
                                              topologyKey:
                                                type: string
                                            required:
                                            - topologyKey
                                            type: object
                                          weight:
                                            format: int32
                                            type: integer
                                        required:
                                        - podAffinityTerm
                                        - weight
                                        type: object
                                      type: array
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      items:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          namespaces:
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      type: array
                                  type: object
                              type: object
                            annotations:
                              additionalProperties:
                                type: string
                              description: Added to each pod.
                              maxProperties: 64
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Added to each pod.
                              maxProperties: 64
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              description: As in a pod.
                              type: object
                            resources:
                              description: As in a container. The default is set in the operator's chart.
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            tolerations:
                              description: As in a pod.
                              items:
                                properties:
                                  effect:
                                    type: string
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  tolerationSeconds:
                                    format: int64
                                    type: integer
                                  value:
                                    type: string
                                type: object
                              type: array
                            topologySpreadConstraints:
                              description: As in a pod.
                              items:
                                properties:
                                  labelSelector:
                                    properties:
                                      matchExpressions:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            operator:
                                              type: string
                                            values:
                                              items:
                                                type: string
                                              type: array
                                          required:
                                          - key
                                          - operator
                                          type: object
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    type: object
                                  matchLabelKeys:
                                    items:
                                      type: string
                                    type: array
                                  maxSkew:
                                    format: int32
                                    type: integer
                                  minDomains:
                                    format: int32
                                    type: integer
                                  nodeAffinityPolicy:
                                    type: string
                                  nodeTaintsPolicy:
                                    type: string
                                  topologyKey:
                                    type: string
                                  whenUnsatisfiable:
                                    type: string
                                required:
                                - maxSkew
                                - topologyKey
                                - whenUnsatisfiable
                                type: object
                              type: array
                          type: object
                      type: object
                    serverId:
                      description: >-
                        The server id under which the reader asks for the binlog. The default is a new
                        random one each time, which MariaDB always gets.
                      format: int64
                      maximum: 4294967295
                      minimum: 1
                      type: integer
                    snapshot:
                      default: {}
                      description: How existing rows are copied.
                      properties:
                        chunkRows:
                          default: 10000
                          description: The most rows that one SELECT reads. Wide rows make chunks smaller.
                          format: int64
                          maximum: 1000000
                          minimum: 1
                          type: integer
                        maxRowsPerSecond:
                          description: A cap on the rows read from the source. The default is none.
                          format: int64
                          maximum: 1000000000
                          minimum: 1
                          type: integer
                        parallelism:
                          default: 2
                          description: How many chunks are read at once, each on its own connection.
                          format: int64
                          maximum: 64
                          minimum: 1
                          type: integer
                        replica:
                          description: A replica to copy from, with the same login. It needs GTIDs.
                          properties:
                            host:
                              description: A name or an IP address.
                              maxLength: 253
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: give only a host name or an IP address; the port has its own field
                                rule: self.matches(r'^[-A-Za-z0-9_.]+$|^[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*$')
                            port:
                              default: 3306
                              description: The port of the classic protocol.
                              format: int64
                              maximum: 65535
                              minimum: 1
                              type: integer
                          required:
                          - host
                          type: object
                      type: object
                    startFrom:
                      default: initial
                      description: "Where to start when there is no checkpoint: `initial` (copy the rows, then stream), `latest`, `earliest`, `snapshotOnly`, a GTID set, `file:position`, or a timestamp like `2025-01-31T08:00:00Z`."
                      maxLength: 16384
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          write initial, latest, earliest, snapshotOnly, a GTID set, file:position, or a
                          timestamp like 2025-01-31T08:00:00Z
                        rule: self in ['initial', 'latest', 'earliest', 'snapshotOnly'] || self.contains(':')
                    transactionalId:
                      description: >-
                        The reader's Kafka `transactional.id`. The default is
                        `syncline.<namespace>.<name>:<source>`.
                      maxLength: 255
                      minLength: 1
                      type: string
                  required:
                  - mysql
                  - name
                  type: object
                maxItems: 128
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                default: false
                description: Stops every pod. Positions are kept.
                type: boolean
              sweep:
                default: {}
                description: A sweep removes a target's rows that the source no longer has.
                properties:
                  maxUnapprovedRows:
                    default: 10000
                    description: A sweep of more rows than this waits for approval.
                    format: int64
                    minimum: 0.0
                    type: integer
                type: object
              tables:
                description: >-
                  The tables to capture, on every source. A table follows the first entry that
                  matches it.
                items:
                  description: >-
                    A row passes `lookups`, `filter`, `columns.computed`, `function`, `children`,
                    and then the rest of `columns`.
                  properties:
                    children:
                      description: Tables whose matching rows are nested in each row, as arrays.
                      items:
                        description: >-
                          A table whose matching rows become an array of objects, in the order of its
                          primary key.
                        properties:
                          as:
                            description: The name of the array in the parent.
                            maxLength: 64
                            minLength: 1
                            type: string
                          children:
                            description: The child's own children, down to 3 levels below the table.
                            items:
                              description: >-
                                A table whose matching rows become an array of objects, in the order of its
                                primary key.
                              properties:
                                as:
                                  description: The name of the array in the parent.
                                  maxLength: 64
                                  minLength: 1
                                  type: string
                                children:
                                  description: The child's own children, down to 3 levels below the table.
                                  items:
                                    description: >-
                                      A table whose matching rows become an array of objects, in the order of its
                                      primary key.
                                    properties:
                                      as:
                                        description: The name of the array in the parent.
                                        maxLength: 64
                                        minLength: 1
                                        type: string
                                      children:
                                        description: The child's own children, down to 3 levels below the table.
                                        items:
                                          type: object
                                        maxItems: 0
                                        type: array
                                      columns:
                                        description: As for a table, but the key's columns can be left out or masked too.
                                        properties:
                                          cast:
                                            additionalProperties:
                                              enum:
                                              - json
                                              - boolean
                                              - list
                                              - point
                                              type: string
                                            description: "By column, the form that it gets: `json` for JSON or text that holds it, `boolean` for an integer or BIT, `list` for a SET, and `point` for a POINT."
                                            type: object
                                          computed:
                                            description: Columns to add. Each may use those before it.
                                            items:
                                              properties:
                                                expression:
                                                  description: A CEL expression over `row`.
                                                  maxLength: 4096
                                                  minLength: 1
                                                  type: string
                                                name:
                                                  description: The new column's name.
                                                  maxLength: 64
                                                  minLength: 1
                                                  type: string
                                                type:
                                                  description: "`bigint`, `boolean`, `double`, `decimal(p,s)`, `varchar(n)`, `text`, `date`, `datetime` or `timestamp`."
                                                  type: string
                                              required:
                                              - expression
                                              - name
                                              - type
                                              type: object
                                            maxItems: 256
                                            type: array
                                          exclude:
                                            description: Columns to leave out.
                                            items:
                                              type: string
                                            type: array
                                          include:
                                            description: The only columns to keep, beside the key's and those that the transform adds.
                                            items:
                                              type: string
                                            type: array
                                          mask:
                                            additionalProperties:
                                              enum:
                                              - Redact
                                              - Hash
                                              type: string
                                            description: >-
                                              By column, `Redact` for `***`, or `Hash` for its HMAC-SHA-256 under `hashKey`.
                                              NULL stays NULL.
                                            type: object
                                          rename:
                                            additionalProperties:
                                              type: string
                                            description: By column, its new name. All else in the entry uses the old one.
                                            type: object
                                        type: object
                                      filter:
                                        description: >-
                                          A CEL expression over the child's `row`. Only the rows for which it is true are
                                          in the array.
                                        maxLength: 4096
                                        minLength: 1
                                        type: string
                                      from:
                                        description: >-
                                          The child table, as `database.table`, in the parent's source. It need not be
                                          captured.
                                        type: string
                                      lookups:
                                        description: As for a table, but with no `source`.
                                        items:
                                          properties:
                                            cacheSize:
                                              default: 16777216
                                              description: The most memory that the reader gives to rows of the lookup table.
                                              maximum: 17179869184
                                              minimum: 1
                                              pattern: ^[0-9]+([.][0-9]+)? ?([kKMG]i?)?B?$
                                              x-kubernetes-int-or-string: true
                                            columns:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                By column of the lookup table, its name in the row. They are NULL where nothing
                                                matches.
                                              maxProperties: 256
                                              minProperties: 1
                                              type: object
                                            from:
                                              description: The lookup table, as `database.table`. It need not be captured.
                                              type: string
                                            match:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                By column of the row or of an earlier lookup, the lookup table's column that
                                                must equal it. Those are a NOT NULL unique key.
                                              maxProperties: 16
                                              minProperties: 1
                                              type: object
                                            refreshRowsPerSecond:
                                              default: 10000
                                              description: The most rows a second that are read again because their lookup row changed.
                                              format: int64
                                              maximum: 1000000
                                              minimum: 1
                                              type: integer
                                            source:
                                              description: The source that has it. The default is the row's own.
                                              type: string
                                          required:
                                          - columns
                                          - from
                                          - match
                                          type: object
                                        maxItems: 8
                                        type: array
                                      match:
                                        additionalProperties:
                                          type: string
                                        description: >-
                                          By column of the parent, the child's column that must equal it. Both sides need
                                          an index.
                                        maxProperties: 16
                                        minProperties: 1
                                        type: object
                                      maxRows:
                                        default: 10000
                                        description: >-
                                          The most rows that one parent may have, before `filter`. A document with more
                                          is held back.
                                        format: int64
                                        maximum: 100000
                                        minimum: 1
                                        type: integer
                                    required:
                                    - as
                                    - from
                                    - match
                                    type: object
                                  maxItems: 8
                                  type: array
                                columns:
                                  description: As for a table, but the key's columns can be left out or masked too.
                                  properties:
                                    cast:
                                      additionalProperties:
                                        enum:
                                        - json
                                        - boolean
                                        - list
                                        - point
                                        type: string
                                      description: "By column, the form that it gets: `json` for JSON or text that holds it, `boolean` for an integer or BIT, `list` for a SET, and `point` for a POINT."
                                      type: object
                                    computed:
                                      description: Columns to add. Each may use those before it.
                                      items:
                                        properties:
                                          expression:
                                            description: A CEL expression over `row`.
                                            maxLength: 4096
                                            minLength: 1
                                            type: string
                                          name:
                                            description: The new column's name.
                                            maxLength: 64
                                            minLength: 1
                                            type: string
                                          type:
                                            description: "`bigint`, `boolean`, `double`, `decimal(p,s)`, `varchar(n)`, `text`, `date`, `datetime` or `timestamp`."
                                            type: string
                                        required:
                                        - expression
                                        - name
                                        - type
                                        type: object
                                      maxItems: 256
                                      type: array
                                    exclude:
                                      description: Columns to leave out.
                                      items:
                                        type: string
                                      type: array
                                    include:
                                      description: The only columns to keep, beside the key's and those that the transform adds.
                                      items:
                                        type: string
                                      type: array
                                    mask:
                                      additionalProperties:
                                        enum:
                                        - Redact
                                        - Hash
                                        type: string
                                      description: >-
                                        By column, `Redact` for `***`, or `Hash` for its HMAC-SHA-256 under `hashKey`.
                                        NULL stays NULL.
                                      type: object
                                    rename:
                                      additionalProperties:
                                        type: string
                                      description: By column, its new name. All else in the entry uses the old one.
                                      type: object
                                  type: object
                                filter:
                                  description: >-
                                    A CEL expression over the child's `row`. Only the rows for which it is true are
                                    in the array.
                                  maxLength: 4096
                                  minLength: 1
                                  type: string
                                from:
                                  description: >-
                                    The child table, as `database.table`, in the parent's source. It need not be
                                    captured.
                                  type: string
                                lookups:
                                  description: As for a table, but with no `source`.
                                  items:
                                    properties:
                                      cacheSize:
                                        default: 16777216
                                        description: The most memory that the reader gives to rows of the lookup table.
                                        maximum: 17179869184
                                        minimum: 1
                                        pattern: ^[0-9]+([.][0-9]+)? ?([kKMG]i?)?B?$
                                        x-kubernetes-int-or-string: true
                                      columns:
                                        additionalProperties:
                                          type: string
                                        description: >-
                                          By column of the lookup table, its name in the row. They are NULL where nothing
                                          matches.
                                        maxProperties: 256
                                        minProperties: 1
                                        type: object
                                      from:
                                        description: The lookup table, as `database.table`. It need not be captured.
                                        type: string
                                      match:
                                        additionalProperties:
                                          type: string
                                        description: >-
                                          By column of the row or of an earlier lookup, the lookup table's column that
                                          must equal it. Those are a NOT NULL unique key.
                                        maxProperties: 16
                                        minProperties: 1
                                        type: object
                                      refreshRowsPerSecond:
                                        default: 10000
                                        description: The most rows a second that are read again because their lookup row changed.
                                        format: int64
                                        maximum: 1000000
                                        minimum: 1
                                        type: integer
                                      source:
                                        description: The source that has it. The default is the row's own.
                                        type: string
                                    required:
                                    - columns
                                    - from
                                    - match
                                    type: object
                                  maxItems: 8
                                  type: array
                                match:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    By column of the parent, the child's column that must equal it. Both sides need
                                    an index.
                                  maxProperties: 16
                                  minProperties: 1
                                  type: object
                                maxRows:
                                  default: 10000
                                  description: >-
                                    The most rows that one parent may have, before `filter`. A document with more
                                    is held back.
                                  format: int64
                                  maximum: 100000
                                  minimum: 1
                                  type: integer
                              required:
                              - as
                              - from
                              - match
                              type: object
                            maxItems: 8
                            type: array
                          columns:
                            description: As for a table, but the key's columns can be left out or masked too.
                            properties:
                              cast:
                                additionalProperties:
                                  enum:
                                  - json
                                  - boolean
                                  - list
                                  - point
                                  type: string
                                description: "By column, the form that it gets: `json` for JSON or text that holds it, `boolean` for an integer or BIT, `list` for a SET, and `point` for a POINT."
                                type: object
                              computed:
                                description: Columns to add. Each may use those before it.
                                items:
                                  properties:
                                    expression:
                                      description: A CEL expression over `row`.
                                      maxLength: 4096
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The new column's name.
                                      maxLength: 64
                                      minLength: 1
                                      type: string
                                    type:
                                      description: "`bigint`, `boolean`, `double`, `decimal(p,s)`, `varchar(n)`, `text`, `date`, `datetime` or `timestamp`."
                                      type: string
                                  required:
                                  - expression
                                  - name
                                  - type
                                  type: object
                                maxItems: 256
                                type: array
                              exclude:
                                description: Columns to leave out.
                                items:
                                  type: string
                                type: array
                              include:
                                description: The only columns to keep, beside the key's and those that the transform adds.
                                items:
                                  type: string
                                type: array
                              mask:
                                additionalProperties:
                                  enum:
                                  - Redact
                                  - Hash
                                  type: string
                                description: >-
                                  By column, `Redact` for `***`, or `Hash` for its HMAC-SHA-256 under `hashKey`.
                                  NULL stays NULL.
                                type: object
                              rename:
                                additionalProperties:
                                  type: string
                                description: By column, its new name. All else in the entry uses the old one.
                                type: object
                            type: object
                          filter:
                            description: >-
                              A CEL expression over the child's `row`. Only the rows for which it is true are
                              in the array.
                            maxLength: 4096
                            minLength: 1
                            type: string
                          from:
                            description: >-
                              The child table, as `database.table`, in the parent's source. It need not be
                              captured.
                            type: string
                          lookups:
                            description: As for a table, but with no `source`.
                            items:
                              properties:
                                cacheSize:
                                  default: 16777216
                                  description: The most memory that the reader gives to rows of the lookup table.
                                  maximum: 17179869184
                                  minimum: 1
                                  pattern: ^[0-9]+([.][0-9]+)? ?([kKMG]i?)?B?$
                                  x-kubernetes-int-or-string: true
                                columns:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    By column of the lookup table, its name in the row. They are NULL where nothing
                                    matches.
                                  maxProperties: 256
                                  minProperties: 1
                                  type: object
                                from:
                                  description: The lookup table, as `database.table`. It need not be captured.
                                  type: string
                                match:
                                  additionalProperties:
                                    type: string
                                  description: >-
                                    By column of the row or of an earlier lookup, the lookup table's column that
                                    must equal it. Those are a NOT NULL unique key.
                                  maxProperties: 16
                                  minProperties: 1
                                  type: object
                                refreshRowsPerSecond:
                                  default: 10000
                                  description: The most rows a second that are read again because their lookup row changed.
                                  format: int64
                                  maximum: 1000000
                                  minimum: 1
                                  type: integer
                                source:
                                  description: The source that has it. The default is the row's own.
                                  type: string
                              required:
                              - columns
                              - from
                              - match
                              type: object
                            maxItems: 8
                            type: array
                          match:
                            additionalProperties:
                              type: string
                            description: >-
                              By column of the parent, the child's column that must equal it. Both sides need
                              an index.
                            maxProperties: 16
                            minProperties: 1
                            type: object
                          maxRows:
                            default: 10000
                            description: >-
                              The most rows that one parent may have, before `filter`. A document with more
                              is held back.
                            format: int64
                            maximum: 100000
                            minimum: 1
                            type: integer
                        required:
                        - as
                        - from
                        - match
                        type: object
                      maxItems: 8
                      type: array
                    columns:
                      description: Which columns reach Kafka, and in what form.
                      properties:
                        cast:
                          additionalProperties:
                            enum:
                            - json
                            - boolean
                            - list
                            - point
                            type: string
                          description: "By column, the form that it gets: `json` for JSON or text that holds it, `boolean` for an integer or BIT, `list` for a SET, and `point` for a POINT."
                          type: object
                        computed:
                          description: Columns to add. Each may use those before it.
                          items:
                            properties:
                              expression:
                                description: A CEL expression over `row`.
                                maxLength: 4096
                                minLength: 1
                                type: string
                              name:
                                description: The new column's name.
                                maxLength: 64
                                minLength: 1
                                type: string
                              type:
                                description: "`bigint`, `boolean`, `double`, `decimal(p,s)`, `varchar(n)`, `text`, `date`, `datetime` or `timestamp`."
                                type: string
                            required:
                            - expression
                            - name
                            - type
                            type: object
                          maxItems: 256
                          type: array
                        exclude:
                          description: Columns to leave out.
                          items:
                            type: string
                          type: array
                        include:
                          description: The only columns to keep, beside the key's and those that the transform adds.
                          items:
                            type: string
                          type: array
                        mask:
                          additionalProperties:
                            enum:
                            - Redact
                            - Hash
                            type: string
                          description: >-
                            By column, `Redact` for `***`, or `Hash` for its HMAC-SHA-256 under `hashKey`.
                            NULL stays NULL.
                          type: object
                        rename:
                          additionalProperties:
                            type: string
                          description: By column, its new name. All else in the entry uses the old one.
                          type: object
                      type: object
                    exclude:
                      description: Patterns like `from`, for tables to leave out.
                      items:
                        maxLength: 129
                        minLength: 3
                        type: string
                      maxItems: 256
                      type: array
                    filter:
                      description: >-
                        A CEL expression over `row`. Only the rows for which it is true are in the
                        sinks.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    from:
                      description: "`database.table`; `*` is a wildcard."
                      maxLength: 129
                      minLength: 3
                      type: string
                      x-kubernetes-validations:
                      - message: write it as database.table, where * is a wildcard
                        rule: self.matches(r'^([^.]+[.].|[.][*+])')
                    function:
                      description: A WebAssembly module that maps each row.
                      properties:
                        columns:
                          additionalProperties:
                            type: string
                          description: >-
                            By name, the type of each column that the function adds or retypes, as for a
                            computed column.
                          type: object
                        configMapKeyRef:
                          description: Where the module is, in `binaryData`.
                          properties:
                            key:
                              description: The key within it.
                              type: string
                            name:
                              description: The ConfigMap's name.
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        file:
                          description: The module's path, from the manifest's folder, in place of `configMapKeyRef`.
                          type: string
                      type: object
                    key:
                      description: >-
                        The columns that identify rows. The default is the primary key, or else the
                        first NOT NULL unique key, or else a hash of the row. Columns that no such key
                        covers are taken to be unique on your word.
                      items:
                        maxLength: 64
                        minLength: 1
                        type: string
                      maxItems: 16
                      type: array
                    lookups:
                      description: Columns to add from other tables.
                      items:
                        properties:
                          cacheSize:
                            default: 16777216
                            description: The most memory that the reader gives to rows of the lookup table.
                            maximum: 17179869184
                            minimum: 1
                            pattern: ^[0-9]+([.][0-9]+)? ?([kKMG]i?)?B?$
                            x-kubernetes-int-or-string: true
                          columns:
                            additionalProperties:
                              type: string
                            description: >-
                              By column of the lookup table, its name in the row. They are NULL where nothing
                              matches.
                            maxProperties: 256
                            minProperties: 1
                            type: object
                          from:
                            description: The lookup table, as `database.table`. It need not be captured.
                            type: string
                          match:
                            additionalProperties:
                              type: string
                            description: >-
                              By column of the row or of an earlier lookup, the lookup table's column that
                              must equal it. Those are a NOT NULL unique key.
                            maxProperties: 16
                            minProperties: 1
                            type: object
                          refreshRowsPerSecond:
                            default: 10000
                            description: The most rows a second that are read again because their lookup row changed.
                            format: int64
                            maximum: 1000000
                            minimum: 1
                            type: integer
                          source:
                            description: The source that has it. The default is the row's own.
                            type: string
                        required:
                        - columns
                        - from
                        - match
                        type: object
                      maxItems: 8
                      type: array
                    regex:
                      description: "`from` and `exclude` are regular expressions for the whole `database.table`, and `to` may use `$1` or `${name}`."
                      type: boolean
                    to:
                      description: The target's name in each sink. The default is `<database>_<table>`.
                      maxLength: 255
                      minLength: 1
                      type: string
                  required:
                  - from
                  type: object
                maxItems: 2000
                minItems: 1
                type: array
              timeZone:
                description: "The zone that DATETIME values are in, for Elasticsearch's dates and for templates: a name such as `Asia/Shanghai`, or an offset such as `+08:00` or `GMT+8`. The default is UTC."
                type: string
              verify:
                description: >-
                  Compares every sink with the source, in a Job, and sets the `Verified`
                  condition.
                properties:
                  repair:
                    default: false
                    description: Whether a scheduled run also mends the rows that differ.
                    type: boolean
                  schedule:
                    description: >-
                      A cron expression in UTC, such as `0 3 * * *`. The default is to verify only
                      when asked.
                    type: string
                type: object
            required:
            - kafka
            - sources
            - tables
            type: object
          status:
            properties:
              bottleneck:
                description: The stage that limits the pipeline.
                properties:
                  message:
                    description: The evidence, and the next step.
                    type: string
                  stage:
                    description: "`None` while everything is within its target lag."
                    enum:
                    - None
                    - Source
                    - Kafka
                    - Loaders
                    - Sink
                    - Skew
                    type: string
                type: object
              conditions:
                description: "`Ready`, `Reconciling`, `Stalled`, `SourceReady`, `TopicReady`, `PartitionsMatched`, `SnapshotComplete`, `SinksReady` and `CaughtUp`, and `Verified` once there has been a verification."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              sinks:
                description: One entry per sink.
                items:
                  properties:
                    autoscaler:
                      description: There with `loader.autoscaling`.
                      properties:
                        capacity:
                          description: What one busy loader was measured to write.
                          properties:
                            measuredAt:
                              description: >-
                                When it was last measured. After 6 hours without that, it is taken to be a
                                quarter more.
                              format: date-time
                              type: string
                            rowsPerSecond:
                              description: The rate of one loader.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - measuredAt
                          - rowsPerSecond
                          type: object
                        ceiling:
                          description: Where more loaders were found not to help.
                          properties:
                            attempts:
                              description: How many steps in a row were undone. Each doubles the wait.
                              format: int64
                              minimum: 0.0
                              type: integer
                            cause:
                              description: The real bottleneck.
                              enum:
                              - None
                              - Source
                              - Kafka
                              - Loaders
                              - Sink
                              - Skew
                              type: string
                            replicas:
                              description: The most loaders that were of use.
                              format: int64
                              minimum: 0.0
                              type: integer
                            rowsPerSecond:
                              description: The rate that more loaders did not raise.
                              format: int64
                              minimum: 0.0
                              type: integer
                            until:
                              description: When a step up may be tried again. An edit of the spec ends the wait.
                              format: date-time
                              type: string
                          required:
                          - attempts
                          - cause
                          - replicas
                          - rowsPerSecond
                          - until
                          type: object
                        decisions:
                          description: The last 10 steps, oldest first.
                          items:
                            properties:
                              at:
                                description: When it was made.
                                format: date-time
                                type: string
                              from:
                                description: The number of loaders before.
                                format: int64
                                minimum: 0.0
                                type: integer
                              message:
                                description: The figures that it followed from.
                                type: string
                              reason:
                                description: "`ScaledUp`, `ScaledDown` or `ScaleUpUndone`."
                                type: string
                              to:
                                description: The number of loaders after.
                                format: int64
                                minimum: 0.0
                                type: integer
                            required:
                            - at
                            - from
                            - message
                            - reason
                            - to
                            type: object
                          type: array
                        holding:
                          description: Why no decision can be made now.
                          type: string
                        replicas:
                          description: The number of loaders chosen. It is kept while the sink is suspended.
                          format: int64
                          minimum: 0.0
                          type: integer
                        trial:
                          description: A step up that has yet to show that it helps.
                          properties:
                            from:
                              description: The number of loaders before the step.
                              format: int64
                              minimum: 0.0
                              type: integer
                            rowsPerSecond:
                              description: Their rate.
                              format: int64
                              minimum: 0.0
                              type: integer
                          required:
                          - from
                          - rowsPerSecond
                          type: object
                      type: object
                    deadLetters:
                      description: Rows that went to the dead-letter topic and have not been copied again.
                      format: int64
                      minimum: 0.0
                      type: integer
                    heldRows:
                      description: Rows that the store has refused, and that are tried again.
                      format: int64
                      minimum: 0.0
                      type: integer
                    lagRows:
                      description: Rows in Kafka that the sink does not have.
                      format: int64
                      minimum: 0.0
                      type: integer
                    lagSeconds:
                      description: How long the oldest of those has been in Kafka.
                      format: int64
                      minimum: 0.0
                      type: integer
                    loaders:
                      description: One entry per loader that reports.
                      items:
                        properties:
                          partitions:
                            description: The partitions that it reads.
                            items:
                              format: int64
                              minimum: 0.0
                              type: integer
                            type: array
                          pod:
                            description: The pod's name.
                            type: string
                          rowsPerSecond:
                            description: Its rate.
                            format: int64
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                    name:
                      description: The sink's name.
                      type: string
                    partitionLagRows:
                      description: "`lagRows`, by partition."
                      items:
                        format: int64
                        minimum: 0.0
                        type: integer
                      type: array
                    pendingApprovals:
                      description: Sweeps and schema changes that wait for a person; the first 20.
                      items:
                        properties:
                          id:
                            description: What to add to `spec.approvals`, or to give to `kubectl syncline approve`.
                            type: string
                          message:
                            description: What would be done.
                            type: string
                        type: object
                      type: array
                    pressure:
                      description: "`Normal`, `Slow` (over 500 ms a request), `Strained` (over 1 s) or `Down`."
                      enum:
                      - Normal
                      - Slow
                      - Strained
                      - Down
                      type: string
                    problems:
                      description: What is wrong with the sink, its tables or its loaders; the first 20.
                      items:
                        type: string
                      type: array
                    readyReplicas:
                      description: How many of them are in their group, with a sink that answers.
                      format: int64
                      minimum: 0.0
                      type: integer
                    removedTargets:
                      description: Routed targets that someone has removed; the first 20.
                      items:
                        type: string
                      type: array
                    replicas:
                      description: "How many loaders the operator runs: never more than the topic has partitions."
                      format: int64
                      minimum: 0.0
                      type: integer
                    retentionSecondsLeft:
                      description: While there is lag, the time until Kafka may drop the oldest of those rows.
                      format: int64
                      minimum: 0.0
                      type: integer
                    rowsPerSecond:
                      description: The rate of all its loaders.
                      format: int64
                      minimum: 0.0
                      type: integer
                    skippedRows:
                      description: Rows that were not written because they belong in one of those targets.
                      format: int64
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              sources:
                description: One entry per source.
                items:
                  properties:
                    behindSeconds:
                      description: The age of the binlog event last read; 0 at the binlog's end.
                      format: int64
                      minimum: 0.0
                      type: integer
                    binlogSecondsLeft:
                      description: >-
                        Until MySQL may purge the binlog that the reader needs next. Absent if that is
                        unknown, or never.
                      format: int64
                      minimum: 0.0
                      type: integer
                    existingRowsSkipped:
                      description: "`startFrom` left out the rows that existed at the start."
                      type: boolean
                    name:
                      description: The source's name.
                      type: string
                    pendingApprovals:
                      description: Merges and copies that wait for a person; the first 20.
                      items:
                        properties:
                          id:
                            description: What to add to `spec.approvals`, or to give to `kubectl syncline approve`.
                            type: string
                          message:
                            description: What would be done.
                            type: string
                        type: object
                      type: array
                    position:
                      description: The position that Kafka has, in a form that `startFrom` takes.
                      type: string
                    problems:
                      description: What is wrong with the source, its tables or its reader; the first 20.
                      items:
                        type: string
                      type: array
                    recopies:
                      description: The ids of the `spec.recopy` requests that the reader has taken.
                      items:
                        type: string
                      type: array
                    rowsPerSecond:
                      description: Changes and copied rows together.
                      format: int64
                      minimum: 0.0
                      type: integer
                    snapshot:
                      description: There while tables are copied.
                      properties:
                        rowsDone:
                          description: Rows copied, finished tables included.
                          format: int64
                          minimum: 0.0
                          type: integer
                        rowsEstimate:
                          description: From MySQL's statistics.
                          format: int64
                          minimum: 0.0
                          type: integer
                        secondsLeft:
                          description: At the present rate.
                          format: int64
                          minimum: 0.0
                          type: integer
                        tables:
                          description: The 20 unfinished tables with the most rows done.
                          items:
                            properties:
                              heldBy:
                                description: Why `spec.copies` holds it back.
                                type: string
                              reason:
                                description: Why it is copied; `Snapshot` for its first copy.
                                type: string
                              rowsDone:
                                description: Rows copied.
                                format: int64
                                minimum: 0.0
                                type: integer
                              rowsEstimate:
                                description: From MySQL's statistics.
                                format: int64
                                minimum: 0.0
                                type: integer
                              table:
                                description: "`database.table`."
                                type: string
                            type: object
                          type: array
                        tablesHeld:
                          description: How many of those `spec.copies` holds back.
                          format: int64
                          minimum: 0.0
                          type: integer
                        tablesLeft:
                          description: How many tables are unfinished.
                          format: int64
                          minimum: 0.0
                          type: integer
                      type: object
                    tables:
                      description: How many tables are captured.
                      format: int64
                      minimum: 0.0
                      type: integer
                    unmatchedRecopies:
                      description: "`<id> <pattern>` for each pattern that keeps a request from being taken, since it matches no table."
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              summary:
                description: The columns of `kubectl get`.
                properties:
                  lag:
                    description: How far the slowest sink is behind MySQL.
                    type: string
                  loaders:
                    description: >-
                      Running loaders out of those wanted, and how many more have no partition to
                      read.
                    type: string
                  rowsPerSecond:
                    description: The rate at which all sources are read.
                    format: int64
                    minimum: 0.0
                    type: integer
                  state:
                    description: "`Streaming`, the snapshot's progress, or the reason why the pipeline is not ready."
                    type: string
                type: object
              topic:
                description: The live topic, once a reader has seen it.
                properties:
                  name:
                    description: The data topic's name.
                    type: string
                  partitions:
                    description: The count on the broker.
                    format: int64
                    minimum: 0.0
                    type: integer
                  rowsPerSecond:
                    description: The input rate.
                    format: int64
                    minimum: 0.0
                    type: integer
                type: object
              updatedAt:
                description: When the operator last wrote this status.
                format: date-time
                type: string
              verification:
                description: The last comparison of the sinks with the source.
                properties:
                  id:
                    description: Tells this run from the others.
                    type: string
                  lastAsked:
                    description: The id of the last run that `kubectl syncline verify` asked for.
                    type: string
                  message:
                    description: What was found.
                    type: string
                  outcome:
                    description: "`Running`, `Equal`, `Repaired`, `Different` or `CouldNotTell`."
                    enum:
                    - Running
                    - Equal
                    - Repaired
                    - Different
                    - CouldNotTell
                    type: string
                  repair:
                    description: Whether the run also mends.
                    type: boolean
                  rowsDone:
                    description: Rows read from sources and sinks.
                    format: int64
                    minimum: 0.0
                    type: integer
                  rowsEstimate:
                    description: From MySQL's statistics.
                    format: int64
                    minimum: 0.0
                    type: integer
                  startedAt:
                    description: When it began.
                    format: date-time
                    type: string
                type: object
            type: object
        required:
        - spec
        title: SyncPipeline
        type: object
        x-kubernetes-validations:
        - message: the name becomes a label's value, so give it at most 63 characters
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.kafka.partitions
          message: "Kafka can not remove partitions from a topic: give at least status.topic.partitions, or create a new pipeline with a new topic"
          rule: "!has(self.spec.kafka.partitions) || !has(oldSelf.status) || !has(oldSelf.status.topic) || self.spec.kafka.partitions >= oldSelf.status.topic.partitions || has(oldSelf.spec.kafka.partitions) && self.spec.kafka.partitions >= oldSelf.spec.kafka.partitions"
    served: true
    storage: true
    subresources:
      status: {}
