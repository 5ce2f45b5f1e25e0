#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster of its own. Needs root.
#
# The cluster lives in a temporary folder, and in a network namespace that has only loopback, so it
# meets neither the machine's own Slurm nor the network.
set -euo pipefail

if [[ -z ${INSIDE_SLURM_NAMESPACE:-} ]]; then
  INSIDE_SLURM_NAMESPACE=1 exec unshare --net --uts "$0" "$@"
fi
hostname localhost
ip link set lo up
# Slurm resolves names with AI_ADDRCONFIG, which does not count 127.0.0.1 as an address.
ip address add 127.0.0.2/8 dev lo

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
finish() {
  if [[ ${#daemons[@]} -gt 0 ]]; then kill "${daemons[@]}" || true; fi
  wait
  rm -rf "$state"
}
trap finish EXIT

eventually() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    if [[ $SECONDS -gt $deadline ]]; then
      tail -n 20 "$state"/*.log >&2
      echo "gave up waiting for: $*" >&2
      return 1
    fi
    sleep 0.2
  done
}
node_is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONFIGURATION
ClusterName=cufault
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=localhost Default=YES
CONFIGURATION
mkdir "$state/controller" "$state/node"

mungekey --create --keyfile="$state/munge.key"
munged --foreground --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munged.pid" --seed-file="$state/munged.seed" &> "$state/munged.log" &
daemons+=($!)
eventually test -S "$state/munge.socket"
slurmctld -D &> "$state/slurmctld.log" &
daemons+=($!)
slurmd -D &> "$state/slurmd.log" &
daemons+=($!)
eventually node_is_idle

"$@"
