# Fits the coordinator's settings to the pod. It runs at every start of the container, so that a broker never comes
# back with the definitions from before a revocation.
definitions=$SETTINGS/definitions.json
if [ -f "$definitions.gz" ]; then
  gzip -dc "$definitions.gz" >"$HOME/definitions.json"
  definitions=$HOME/definitions.json
fi
# RabbitMQ may not see the container's limit, and would then let its memory grow until the pod is killed.
watermark=`expr "$MEMORY_LIMIT" / 2`
grep -Ev '^(listeners.ssl.default|load_definitions) ' "$SETTINGS/rabbitmq.conf" >"$RABBITMQ_CONFIG_FILE"
cat >>"$RABBITMQ_CONFIG_FILE" <<END
listeners.ssl.default = 5671
load_definitions = $definitions
vm_memory_high_watermark.absolute = $watermark
# Quorum queues keep their log in memory until it has this size, which by default is 512 MiB.
raft.wal_max_size_bytes = 67108864
END
if [ -n "${PEERS:-}" ]; then
  # Whoever knows the cookie commands the nodes, so it derives from the one secret that they already share.
  (umask 077 && { echo cookie; cat "$SETTINGS/tls.key"; } | sha256sum | cut -c1-64 >"$HOME/.erlang.cookie")
  number=0
  for peer in $PEERS; do
    number=`expr $number + 1`
    echo "cluster_formation.classic_config.nodes.$number = $peer" >>"$RABBITMQ_CONFIG_FILE"
  done
  cat >>"$RABBITMQ_CONFIG_FILE" <<END
cluster_formation.peer_discovery_backend = classic_config
# A pod's name may take half a minute to resolve, and a node that gave up looking would form a cluster of its own.
cluster_formation.discovery_retry_limit = 300
cluster_formation.discovery_retry_interval = 1000
# A queue that was declared before all nodes had joined would have no copy on the later ones.
cluster_formation.target_cluster_size_hint = $number
cluster_partition_handling = pause_minority
END
fi
exec rabbitmq-server
